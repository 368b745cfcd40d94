// A list of ops as kernel launches and cuBLASLt calls. Everything that could allocate or refuse happens while it is
// built, so enqueueing it is legal during a graph capture.
//
// A kernel may start while earlier ones still run (programmatic dependent launch). It then loads weights and cached
// keys, and waits before it touches any result. The addon marks the tensors that an earlier op of the program writes as
// pending, and a kernel that would read one of those before its wait does not start early.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "common/backend.h"
#include "matmul.h"

namespace rl::gpu {

// What all of a device's plans share. Ops run one after another on one stream, so each may use all of the scratch.
struct Context {
  static constexpr int64_t kScratchBytes = 80 << 20;
  Stream stream;
  Blas blas;
  Memory scratch;
  // One int: 0, or the code of the run's first fault.
  Memory fault;
  int multiprocessors;
  int shortcuts_off = 0;
  // The kernels that have been set up, and whether each can wait for earlier kernels by itself.
  mutable std::map<const void*, bool> kernels = {};

  bool takes(Shortcut shortcut) const { return !(shortcuts_off & shortcut); }
};

// How a kernel fails the run over a value that it found in a buffer.
struct Fault {
  int* first;
  int code;
};

struct Launch {
  // What a block can have on every card from compute capability 8.0 to 12.x.
  static constexpr size_t kMaxSharedBytes = 99 << 10;
  dim3 grid;
  int threads;
  size_t shared_bytes = 0;
  // Set if what the kernel reads before `await_earlier_kernels` is pending, so that it must not start early.
  bool reads_pending = false;
  // A multiprocessor divides its memory between cache and shared memory only while idle. Set this to make room for the
  // kernels that will start beside this one.
  bool leaves_room = false;
};

inline dim3 grid_of(int64_t x, int64_t y = 1, int64_t z = 1) { return dim3(unsigned(x), unsigned(y), unsigned(z)); }

class Plan {
 public:
  Plan(const Context& context, const std::vector<Op>& ops);

  void enqueue() const;
  // Runs the ops with an event after each, waits for them, and adds each one's time to its entry in `seconds`.
  void time(double* seconds) const;
  const Error& error_of(int code) const { return faults_.at(code - 1); }

  // The rest serves the ops, as they add their steps. An empty grid adds nothing.
  template <class... Params, class... Args> void launch(void (*kernel)(Params...), Launch shape, Args... args) {
    if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0) return;
    steps_.push_back({op_, [=, setup = configure(reinterpret_cast<const void*>(kernel), shape)] {
                        const cudaLaunchConfig_t config = setup.linked();
                        check(cudaLaunchKernelEx(&config, kernel, args...), "a launch failed");
                      }});
  }
  void multiply(const Product& product);
  bool can_multiply(const Product& product) { return product.out.rows == 0 || matmul_for(product).has_algorithm(); }
  Fault fault(const char* message, const char* code = nullptr);
  // Holds anything at first, and is the op's until it ends.
  template <class T> T* scratch(int64_t count) { return static_cast<T*>(take_scratch(count * int64_t{sizeof(T)})); }
  int multiprocessors() const { return context_.multiprocessors; }
  // Whether the card has room for all of a launch's blocks at once.
  template <class... Params> bool runs_at_once(void (*kernel)(Params...), const Launch& shape) const {
    return int64_t{shape.grid.x} * shape.grid.y * shape.grid.z <=
           resident_blocks(reinterpret_cast<const void*>(kernel), shape);
  }

  // The next op, if it is a T and kernels may be joined. The current op may then `take_next`, and add that op's steps
  // along with its own.
  template <class T> const T* next() const {
    return std::get_if<T>(upcoming_ < end_ && context_.takes(kJoinedKernels) ? upcoming_ : nullptr);
  }
  Plan& take_next();
  // The first later op that is a T.
  template <class T> const T* later() const {
    const auto found = std::find_if(upcoming_, end_, [](const Op& op) { return std::holds_alternative<T>(op); });
    return std::get_if<T>(found < end_ ? found : nullptr);
  }

 private:
  struct Setup {
    cudaLaunchConfig_t config;
    mutable cudaLaunchAttribute early_start;

    cudaLaunchConfig_t linked() const {
      cudaLaunchConfig_t result = config;
      result.attrs = &early_start;
      return result;
    }
  };

  struct Step {
    const char* op;
    std::function<void()> enqueue;
  };

  bool set_up_once(const void* kernel, const Launch& shape) const;
  int64_t resident_blocks(const void* kernel, const Launch& shape) const;
  const Matmul& matmul_for(const Product& product);
  Setup configure(const void* kernel, const Launch& shape) const;
  void* take_scratch(int64_t bytes);

  const Context& context_;
  std::vector<Step> steps_;
  // Where each op's steps end.
  std::vector<size_t> ends_;
  std::vector<Error> faults_;
  std::map<Product::Shape, Matmul> matmuls_;
  // The rest serves only while the plan is built.
  const Op *upcoming_, *end_;
  const char* op_ = nullptr;
  int64_t scratch_used_ = 0;
};

inline void require_bf16(const Tensor& tensor) {
  require(tensor.type == DType::bf16, "weights and activations must be bf16 on CUDA; fp32 precision needs the CPU");
  require(!tensor.code_bits, "a quantised weight must be expanded first on CUDA");
}

inline Tensor rows_of(Tensor tensor, int64_t first, int64_t count) {
  tensor.data = static_cast<char*>(tensor.data) + first * tensor.cols * element_bytes(tensor.type);
  tensor.rows = count;
  return tensor;
}

inline bool is_same(const Tensor& a, const Tensor& b) {
  return a.data == b.data && a.type == b.type && a.rows == b.rows && a.cols == b.cols;
}

// Fails if the library holds no code that this card and driver can run.
void load_a_kernel();

// Each op's steps, in the op's own file.
void add_steps(Plan& plan, const Pack& op);
void add_steps(Plan& plan, const Quantise& op);
void add_steps(Plan& plan, const Expand& op);
void add_steps(Plan& plan, const Embed& op);
void add_steps(Plan& plan, const Gather& op);
void add_steps(Plan& plan, const Copy& op);
void add_steps(Plan& plan, const Stash& op);
void add_steps(Plan& plan, const Fetch& op);
void add_steps(Plan& plan, const Linear& op);
void add_steps(Plan& plan, const LinearBackward& op);
void add_steps(Plan& plan, const RmsNorm& op);
void add_steps(Plan& plan, const RmsNormBackward& op);
void add_steps(Plan& plan, const Rope& op);
void add_steps(Plan& plan, const RopeBackward& op);
void add_steps(Plan& plan, const Attention& op);
void add_steps(Plan& plan, const AttentionBackward& op);
void add_steps(Plan& plan, const PagedAttention& op);
void add_steps(Plan& plan, const Swiglu& op);
void add_steps(Plan& plan, const SwigluBackward& op);
void add_steps(Plan& plan, const SoftCap& op);
void add_steps(Plan& plan, const LogProbs& op);
void add_steps(Plan& plan, const Sample& op);
void add_steps(Plan& plan, const GroupAdvantage& op);
void add_steps(Plan& plan, const GradNorm& op);
void add_steps(Plan& plan, const AdamW& op);
void add_steps(Plan& plan, const Convolve& op);
void add_steps(Plan& plan, const ConvolveBackward& op);
void add_steps(Plan& plan, const DeltaRule& op);
void add_steps(Plan& plan, const DeltaRuleBackward& op);
void add_steps(Plan& plan, const Gate& op);
void add_steps(Plan& plan, const GateBackward& op);

}  // namespace rl::gpu
