// One GPU: its memory, and programs that turn into CUDA graphs when they are run again and again.
#include "common/backend.h"

#include <cstdlib>
#include <shared_mutex>
#include <sstream>

#include "plan.h"

namespace rl::gpu {
namespace {

// `exit` tears the CUDA libraries down without waiting for other threads. So the device's thread holds this while it
// is in them, and the exiting thread takes it for good first.
std::shared_mutex libraries;

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(const Context& context, const std::vector<Op>& ops)
      : plan_(context, ops),
        stream_(context.stream.get()),
        fault_(context.fault.get()),
        may_capture_(context.takes(kGraphs)) {}

  void run(int repeat, double* seconds) override {
    const std::shared_lock in_use(libraries);
    int code = 0;
    check(cudaMemsetAsync(fault_, 0, sizeof code, stream_), "run");
    try {
      for (int i = 0; i < repeat; i++) seconds ? plan_.time(seconds) : enqueue_pass();
    } catch (...) {
      // What was launched must end before its buffers can be freed.
      cudaStreamSynchronize(stream_);
      throw;
    }
    check(cudaMemcpyAsync(&code, fault_, sizeof code, cudaMemcpyDeviceToHost, stream_), "run");
    check(cudaStreamSynchronize(stream_), "run");
    if (code != 0) throw plan_.error_of(code);
  }

 private:
  // A graph costs more to build than a pass does to launch, and a training batch's row counts seldom come back. The
  // direct passes also make the driver load every kernel before the capture.
  static constexpr int kDirectPasses = 2;

  void enqueue_pass() {
    if (!may_capture_) return plan_.enqueue();
    if (direct_passes_ < kDirectPasses) {
      plan_.enqueue();
      direct_passes_++;
      return;
    }
    if (!graph_) capture();
    check(cudaGraphLaunch(graph_.get(), stream_), "run: cannot launch a graph");
  }

  // The capture is local to this thread, so that `allocate` stays legal on others.
  void capture() {
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "run: cannot capture a graph");
    std::exception_ptr failure;
    try {
      plan_.enqueue();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t captured = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(stream_, &captured);
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
    if (failure) {
      cudaGetLastError();
      std::rethrow_exception(failure);
    }
    check(ended, "run: cannot capture a graph");
    cudaGraphExec_t graph;
    check(cudaGraphInstantiateWithFlags(&graph, captured, 0), "run: cannot build a graph");
    graph_.reset(graph);
  }

  const Plan plan_;
  const cudaStream_t stream_;
  void* const fault_;
  const bool may_capture_;
  int direct_passes_ = 0;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

// It never waits for the default stream, which would spoil a capture.
Stream new_stream() {
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cannot create a CUDA stream");
  return Stream(stream);
}

Memory new_memory(size_t bytes) {
  void* data;
  check(cudaMalloc(&data, bytes), ("cannot allocate " + std::to_string(bytes) + " bytes on the GPU").c_str());
  return Memory(data);
}

std::string capability_of(const cudaDeviceProp& card) {
  return std::to_string(card.major) + "." + std::to_string(card.minor);
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(int ordinal, const cudaDeviceProp& card)
      : ordinal_(ordinal),
        card_(card),
        context_{new_stream(), Blas(new_memory(Blas::kWorkspaceBytes)), new_memory(Context::kScratchBytes),
                 new_memory(sizeof(int)), card.multiProcessorCount},
        clearing_(new_stream()) {
    // Exit handlers run in reverse order, and the libraries have registered theirs by now.
    [[maybe_unused]] static const int once = std::atexit([] { libraries.lock(); });
  }

  ~CudaBackend() override { cudaSetDevice(ordinal_); }

  std::string description() const override {
    return card_.name + (" (compute capability " + capability_of(card_) + ")");
  }

  std::string identity() const override {
    int driver;
    check(cudaDriverGetVersion(&driver), "cannot query the driver");
    std::ostringstream text;
    text << description() << ", " << card_.multiProcessorCount << " multiprocessors, driver " << driver << ", cuBLASLt "
         << cublasLtGetVersion() << ", card" << std::hex;
    for (const unsigned char byte : card_.uuid.bytes) text << ' ' << int{byte};
    return text.str();
  }

  void turn_off(int shortcuts) override { context_.shortcuts_off = shortcuts; }

  int64_t free_bytes() const override {
    // Where the card shares the host's memory, CUDA counts the file cache as used, though it is given up on demand.
    if (card_.integrated) return -1;
    select();
    size_t free, total;
    check(cudaMemGetInfo(&free, &total), "cannot read the GPU's free memory");
    return int64_t(free);
  }

  void* allocate(size_t bytes) override {
    select();
    Memory memory = new_memory(bytes);
    check(cudaMemsetAsync(memory.get(), 0, bytes, clearing_.get()), "allocate");
    check(cudaStreamSynchronize(clearing_.get()), "allocate");
    return memory.release();
  }

  void release(void* data, size_t) noexcept override {
    const std::shared_lock in_use(libraries);
    cudaSetDevice(ordinal_);
    cudaFree(data);
  }

  void write(void* to, const void* from, size_t bytes) override {
    copy(to, from, bytes, cudaMemcpyHostToDevice, "write");
  }

  void read(void* to, const void* from, size_t bytes) override {
    copy(to, from, bytes, cudaMemcpyDeviceToHost, "read");
  }

  // More than the buckets of a decode program.
  size_t kept_executables() const override { return 32; }

  std::unique_ptr<Executable> prepare(std::vector<Op> ops) override {
    const std::shared_lock in_use(libraries);
    select();
    return std::make_unique<CudaExecutable>(context_, ops);
  }

 private:
  // The current GPU is a property of the calling thread.
  void select() const { check(cudaSetDevice(ordinal_), "cannot select the GPU"); }

  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, const char* what) {
    const std::shared_lock in_use(libraries);
    select();
    check(cudaMemcpyAsync(to, from, bytes, kind, context_.stream.get()), what);
    check(cudaStreamSynchronize(context_.stream.get()), what);
  }

  const int ordinal_;
  const cudaDeviceProp card_;
  Context context_;
  // For `allocate`, since the other stream may be in a capture.
  const Stream clearing_;
};

}  // namespace
}  // namespace rl::gpu

std::unique_ptr<rl::Backend> rl::open_backend(const BackendOptions& options) {
  using std::to_string;
  int count = 0;
  gpu::check(cudaGetDeviceCount(&count), "no usable NVIDIA GPU");
  if (options.ordinal < 0 || options.ordinal >= count)
    throw Error("there is no GPU " + to_string(options.ordinal) + ": CUDA sees " + to_string(count));
  cudaDeviceProp card;
  gpu::check(cudaGetDeviceProperties(&card, options.ordinal), "cannot query the GPU");
  const std::string name = card.name, capability = gpu::capability_of(card);
  if (card.major < 8) throw Error(name + " has compute capability " + capability + ", and 8.0 or newer is needed");
  gpu::check(cudaSetDevice(options.ordinal), ("cannot use " + name).c_str());
  gpu::load_a_kernel();
  return std::make_unique<gpu::CudaBackend>(options.ordinal, card);
}
