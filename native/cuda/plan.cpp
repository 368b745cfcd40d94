#include "plan.h"

namespace rl::gpu {
namespace {

template <class Work> void on_behalf_of(const char* const& op, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    throw error.in(op);
  }
}

// Raises a kernel's limits, and returns whether it can start before the one ahead of it has ended.
bool set_up(const void* kernel, const Launch& shape) {
  cudaFuncAttributes compiled;
  check(cudaFuncGetAttributes(&compiled, kernel), "cannot load a kernel");
  const auto set = [&](cudaFuncAttribute name, int value) {
    check(cudaFuncSetAttribute(kernel, name, value), "cannot reserve shared memory");
  };
  set(cudaFuncAttributeMaxDynamicSharedMemorySize, Launch::kMaxSharedBytes);
  if (shape.leaves_room) set(cudaFuncAttributePreferredSharedMemoryCarveout, 100);
  int driver;
  check(cudaDriverGetVersion(&driver), "cannot query the driver");
  // Older PTX has no instruction to wait with, even on a new card. Graphs take early starts from CUDA 12.3.
  return compiled.ptxVersion >= 90 && std::min(driver, CUDART_VERSION) >= 12030;
}

}  // namespace

Plan::Plan(const Context& context, const std::vector<Op>& ops)
    : context_(context), upcoming_(ops.data()), end_(ops.data() + ops.size()) {
  while (upcoming_ < end_) {
    const Op& op = *upcoming_++;
    op_ = name_of(op);
    scratch_used_ = 0;
    on_behalf_of(op_, [&] { std::visit([&](const auto& each) { add_steps(*this, each); }, op); });
    ends_.push_back(steps_.size());
  }
}

Plan& Plan::take_next() {
  ends_.push_back(steps_.size());
  op_ = name_of(*upcoming_++);
  return *this;
}

void Plan::enqueue() const {
  for (const Step& step : steps_) on_behalf_of(step.op, step.enqueue);
}

void Plan::time(double* seconds) const {
  std::vector<Owned<cudaEvent_t, cudaEventDestroy>> events;
  while (events.size() <= ends_.size()) {
    cudaEvent_t event;
    check(cudaEventCreate(&event), "run: cannot create an event");
    events.emplace_back(event);
  }
  const cudaStream_t stream = context_.stream.get();
  check(cudaEventRecord(events[0].get(), stream), "run");
  for (size_t op = 0, step = 0; op < ends_.size(); op++) {
    for (; step < ends_[op]; step++) on_behalf_of(steps_[step].op, steps_[step].enqueue);
    check(cudaEventRecord(events[op + 1].get(), stream), "run");
  }
  check(cudaStreamSynchronize(stream), "run");
  for (size_t op = 0; op < ends_.size(); op++) {
    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, events[op].get(), events[op + 1].get()), "run");
    seconds[op] += milliseconds / 1000;
  }
}

bool Plan::set_up_once(const void* kernel, const Launch& shape) const {
  auto known = context_.kernels.find(kernel);
  if (known == context_.kernels.end()) known = context_.kernels.emplace(kernel, set_up(kernel, shape)).first;
  return known->second;
}

int64_t Plan::resident_blocks(const void* kernel, const Launch& shape) const {
  set_up_once(kernel, shape);
  int each;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, shape.threads, shape.shared_bytes),
        "cannot query a kernel's occupancy");
  return int64_t{each} * multiprocessors();
}

Plan::Setup Plan::configure(const void* kernel, const Launch& shape) const {
  const bool can_wait = set_up_once(kernel, shape);
  Setup setup{};
  setup.config.gridDim = shape.grid;
  setup.config.blockDim = dim3(shape.threads);
  setup.config.dynamicSmemBytes = shape.shared_bytes;
  setup.config.stream = context_.stream.get();
  setup.early_start.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  setup.early_start.val.programmaticStreamSerializationAllowed = 1;
  // A pass's first kernel waits for all of the pass before it, which may write anything.
  setup.config.numAttrs = can_wait && context_.takes(kEarlyStarts) && !shape.reads_pending && !steps_.empty();
  return setup;
}

const Matmul& Plan::matmul_for(const Product& product) {
  return matmuls_.try_emplace(product.shape(), context_.blas, product).first->second;
}

void Plan::multiply(const Product& product) {
  if (product.out.rows == 0) return;
  const Matmul* matmul = &matmul_for(product);
  if (!matmul->has_algorithm()) throw Error("cuBLASLt has no algorithm for " + product.description());
  steps_.push_back({op_, [=, stream = context_.stream.get()] { matmul->enqueue(product, stream); }});
}

Fault Plan::fault(const char* message, const char* code) {
  faults_.push_back(Error(message, code).in(op_));
  return {static_cast<int*>(context_.fault.get()), int(faults_.size())};
}

void* Plan::take_scratch(int64_t bytes) {
  require(bytes <= Context::kScratchBytes - scratch_used_, "too large for the GPU's scratch; use a smaller batch");
  void* taken = static_cast<char*>(context_.scratch.get()) + scratch_used_;
  scratch_used_ += round_up(bytes, 256);
  return taken;
}

}  // namespace rl::gpu
