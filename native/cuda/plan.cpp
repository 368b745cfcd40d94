#include "plan.h"

namespace rl::gpu {
namespace {

template <class Work> void on_behalf_of(const char* op, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    throw Error(std::string(op) + ": " + error.what());
  }
}

}  // namespace

Plan::Plan(const Context& context, const std::vector<Op>& ops) : context_(context) {
  for (const Op& op : ops) {
    op_ = name_of(op);
    scratch_used_ = 0;
    on_behalf_of(op_, [&] { std::visit([&](const auto& each) { add_steps(*this, each); }, op); });
    ends_.push_back(steps_.size());
  }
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

cudaLaunchConfig_t Plan::configure(const void* kernel, const Launch& shape) const {
  // The limit belongs to the kernel and not to this launch, so it is always raised to the same value.
  if (shape.shared_bytes > 48 << 10)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, Launch::kMaxSharedBytes),
          "cannot reserve shared memory");
  cudaLaunchConfig_t config{};
  config.gridDim = shape.grid;
  config.blockDim = dim3(shape.threads);
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = context_.stream.get();
  return config;
}

void Plan::multiply(const Product& product) {
  if (product.out.rows == 0) return;
  const Matmul* matmul = &matmuls_.try_emplace(product.shape(), context_.blas, product).first->second;
  steps_.push_back({op_, [=, stream = context_.stream.get()] { matmul->enqueue(product, stream); }});
}

Fault Plan::fault(const char* message) {
  faults_.push_back(std::string(op_) + ": " + message);
  return {static_cast<int*>(context_.fault.get()), int(faults_.size())};
}

void* Plan::take_scratch(int64_t bytes) {
  require(bytes <= Context::kScratchBytes - scratch_used_, "too large for the GPU's scratch; use a smaller batch");
  void* taken = static_cast<char*>(context_.scratch.get()) + scratch_used_;
  scratch_used_ += round_up(bytes, 256);
  return taken;
}

}  // namespace rl::gpu
