// A list of ops as kernel launches and cuBLASLt calls. Everything that could allocate or refuse happens while it is
// built, so enqueueing it is legal during a graph capture.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "common/ops.h"
#include "matmul.h"

namespace rl::gpu {

// What all of a device's plans share. Ops run one after another on one stream, so each may use all of the scratch.
struct Context {
  static constexpr int64_t kScratchBytes = 32 << 20;
  Stream stream;
  Blas blas;
  Memory scratch;
  // One int: 0, or the code of the run's first fault.
  Memory fault;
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
};

inline dim3 grid_of(int64_t x, int64_t y = 1, int64_t z = 1) { return dim3(unsigned(x), unsigned(y), unsigned(z)); }

class Plan {
 public:
  Plan(const Context& context, const std::vector<Op>& ops);

  void enqueue() const;
  // Runs the ops with an event after each, waits for them, and adds each one's time to its entry in `seconds`.
  void time(double* seconds) const;
  const std::string& fault_message(int code) const { return faults_.at(code - 1); }

  // The rest serves the ops, as they add their steps. An empty grid adds nothing.
  template <class... Params, class... Args> void launch(void (*kernel)(Params...), Launch shape, Args... args) {
    if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0) return;
    const cudaLaunchConfig_t config = configure(reinterpret_cast<const void*>(kernel), shape);
    steps_.push_back({op_, [=] { check(cudaLaunchKernelEx(&config, kernel, args...), "a launch failed"); }});
  }
  void multiply(const Product& product);
  Fault fault(const char* message);
  // Holds anything at first, and is the op's until it ends.
  template <class T> T* scratch(int64_t count) { return static_cast<T*>(take_scratch(count * int64_t{sizeof(T)})); }

 private:
  struct Step {
    const char* op;
    std::function<void()> enqueue;
  };

  cudaLaunchConfig_t configure(const void* kernel, const Launch& shape) const;
  void* take_scratch(int64_t bytes);

  const Context& context_;
  std::vector<Step> steps_;
  // Where each op's steps end.
  std::vector<size_t> ends_;
  std::vector<std::string> faults_;
  std::map<Product::Shape, Matmul> matmuls_;
  const char* op_ = nullptr;
  int64_t scratch_used_ = 0;
};

inline void require_bf16(const Tensor& tensor) {
  require(tensor.type == DType::bf16, "weights and activations must be bf16 on CUDA; fp32 precision needs the CPU");
}

inline Tensor rows_of(Tensor tensor, int64_t first, int64_t count) {
  tensor.data = static_cast<char*>(tensor.data) + first * tensor.cols * element_bytes(tensor.type);
  tensor.rows = count;
  return tensor;
}

// Each op's steps, in the op's own file.
void add_steps(Plan& plan, const Pack& op);
void add_steps(Plan& plan, const Embed& op);
void add_steps(Plan& plan, const Gather& op);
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
void add_steps(Plan& plan, const LogProbs& op);
void add_steps(Plan& plan, const Sample& op);
void add_steps(Plan& plan, const GroupAdvantage& op);
void add_steps(Plan& plan, const GradNorm& op);
void add_steps(Plan& plan, const AdamW& op);

}  // namespace rl::gpu
