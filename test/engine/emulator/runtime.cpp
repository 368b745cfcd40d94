// The CUDA runtime: memory, streams, events, graph capture and the limits of a launch.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "common/maths.h"
#include "emulator.h"

using namespace emulator;

struct EmulatedGraph {
  std::vector<Work> nodes;
};

struct EmulatedGraphExec : EmulatedGraph {};

// Its time is shared with the queue, as an event may be destroyed before the stream reaches it.
struct EmulatedEvent {
  using Time = std::optional<std::chrono::steady_clock::time_point>;
  std::shared_ptr<Time> time = std::make_shared<Time>();
};

struct EmulatedStream {
  std::vector<Work> queue;
  EmulatedGraph* capture = nullptr;
  std::atomic<bool> spoiled{false};
};

namespace {

constexpr size_t kTotalBytes = size_t{4} << 30;

struct Allocation {
  explicit Allocation(size_t bytes) : memory(bytes), bytes(bytes) {}
  GuardedMemory memory;
  size_t bytes;
};

// A consumer card cut down to a few multiprocessors, an H100, and a DGX Spark.
constexpr cudaDeviceProp kSmallCard{"Emulated GPU", 8, 6, 4, false, 100 << 10};
constexpr cudaDeviceProp kLargeCard{"Emulated large GPU", 9, 0, 132, false, 228 << 10};
constexpr cudaDeviceProp kUnifiedCard{"Emulated unified GPU", 12, 1, 48, true, 100 << 10};

// The card that was opened last.
cudaDeviceProp card = kSmallCard;
std::mutex tables;
std::map<const char*, Allocation*> allocations;
std::map<const void*, size_t> shared_limits;
size_t used_bytes = 0;
thread_local cudaStream_t own_capture = nullptr;

// In the capturing thread, calls that allocate or wait are refused, and spoil the capture.
bool breaks_capture() {
  if (own_capture) own_capture->spoiled = true;
  return own_capture != nullptr;
}

bool fits(dim3 size, unsigned x, unsigned y, unsigned z) { return size.x - 1 < x && size.y - 1 < y && size.z - 1 < z; }

bool fits_shared(const void* kernel, size_t bytes) {
  const std::lock_guard lock(tables);
  return bytes <= shared_limits.try_emplace(kernel, 48 << 10).first->second;
}

// A kernel's address in its library, which `nm` turns into a name.
std::string address_of(const void* kernel) {
  static const uintptr_t base = [&] {
    Dl_info library;
    return dladdr(kernel, &library) ? reinterpret_cast<uintptr_t>(library.dli_fbase) : 0;
  }();
  return std::to_string(reinterpret_cast<uintptr_t>(kernel) - base);
}

}  // namespace

GuardedMemory::GuardedMemory(size_t bytes) {
  const size_t page = getpagesize(), room = rl::round_up(bytes, page);
  void* mapped = mmap(nullptr, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  start_ = static_cast<char*>(mapped);
  end_ = start_ + room;
  mprotect(end_, page, PROT_NONE);
}

GuardedMemory::~GuardedMemory() { munmap(start_, end_ - start_ + getpagesize()); }

bool emulator::lists(const char* variable, const std::string& item) {
  const char* list = getenv(variable);
  return list && (',' + std::string(list) + ',').find(',' + item + ',') != std::string::npos;
}

bool emulator::is_device_memory(const void* data, size_t bytes) {
  const std::lock_guard lock(tables);
  const char* start = static_cast<const char*>(data);
  auto found = allocations.upper_bound(start);
  if (found == allocations.begin()) return false;
  --found;
  return start + bytes <= found->first + found->second->bytes;
}

cudaError_t emulator::enqueue(cudaStream_t stream, Work work) {
  if (!stream) return cudaErrorInvalidValue;  // The default stream is not emulated.
  if (stream->spoiled) return cudaErrorStreamCaptureInvalidated;
  (stream->capture ? stream->capture->nodes : stream->queue).push_back(std::move(work));
  return cudaSuccess;
}

cudaError_t emulator::launch(const cudaLaunchConfig_t& config, const void* kernel, std::function<void()> thread) {
  if (must_fail("cudaLaunchKernelEx")) return cudaErrorUnknown;
  if (config.numAttrs > 0 && must_fail("earlyStart")) return cudaErrorUnknown;
  // Only blocks of whole warps in one dimension are emulated.
  if (!fits(config.gridDim, INT32_MAX, 65535, 65535) || !fits(config.blockDim, kMaxThreads, 1, 1) ||
      config.blockDim.x % kLanes != 0)
    return cudaErrorInvalidConfiguration;
  if (!fits_shared(kernel, config.dynamicSmemBytes)) return cudaErrorInvalidValue;
  if (const char* log = getenv("RL_EMULATOR_LAUNCHES"))
    std::ofstream(log, std::ios::app) << address_of(kernel) << ' ' << config.blockDim.x << '\n';
  cudaLaunchConfig_t done = config;
  if (must_spoil(address_of(kernel)) || (config.numAttrs > 0 && must_spoil("earlyStart"))) done.gridDim.x--;
  return enqueue(config.stream, [done, thread = std::move(thread)] { return run_grid(done, thread); });
}

const char* cudaGetErrorString(cudaError_t error) {
  constexpr const char* kMessages[] = {
      "no error",
      "invalid argument",
      "out of memory",
      "invalid configuration argument",
      "unspecified launch failure",
      "operation not permitted when stream is capturing",
      "operation failed due to a previous error during capture",
      "the emulator was told to fail",
  };
  return kMessages[error];
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return must_fail(__func__) ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = card = lists("RL_EMULATOR_CARD", "large")     ? kLargeCard
                       : lists("RL_EMULATOR_CARD", "unified") ? kUnifiedCard
                                                              : kSmallCard;
  if (const char* capability = getenv("RL_EMULATOR_CAPABILITY"))
    sscanf(capability, "%d.%d", &properties->major, &properties->minor);
  return cudaSetDevice(device);
}

cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidValue; }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::lock_guard lock(tables);
  *total = kTotalBytes;
  // The host's file cache has taken all of a unified card's memory.
  *free = card.integrated ? 0 : kTotalBytes - used_bytes;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  if (breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  const std::lock_guard lock(tables);
  if (bytes > kTotalBytes - used_bytes) return cudaErrorMemoryAllocation;
  Allocation* allocation = new Allocation(bytes);
  char* start = allocation->memory.end() - rl::round_up(bytes, 256);
  // NaN, in every type. Filling all of a large block would cost more than most tests.
  memset(start, 0xff, min(bytes, size_t{4} << 20));
  allocations[start] = allocation;
  used_bytes += bytes;
  *data = start;
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  if (breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  const std::lock_guard lock(tables);
  const auto found = allocations.find(static_cast<char*>(data));
  if (found == allocations.end()) return cudaErrorInvalidValue;
  used_bytes -= found->second->bytes;
  delete found->second;
  allocations.erase(found);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  if (!is_device_memory(data, bytes)) return cudaErrorInvalidValue;
  return enqueue(stream, [=] { return memset(data, value, bytes) == data; });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  if (!is_device_memory(kind == cudaMemcpyHostToDevice ? to : from, bytes)) return cudaErrorInvalidValue;
  return enqueue(stream, [=] { return memcpy(to, from, bytes) == to; });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  if (flags != cudaStreamNonBlocking) return cudaErrorInvalidValue;
  *stream = new EmulatedStream;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream->capture) stream->spoiled = true;
  if (breaks_capture() || stream->capture) return cudaErrorStreamCaptureUnsupported;
  for (const Work& work : std::exchange(stream->queue, {}))
    if (!work()) return cudaErrorLaunchFailure;
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new EmulatedEvent;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return enqueue(stream, [time = event->time] { return (*time = std::chrono::steady_clock::now()).has_value(); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (!*start->time || !*end->time) return cudaErrorInvalidValue;
  *milliseconds = std::chrono::duration<float, std::milli>(**end->time - **start->time).count();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  if (stream->capture) return cudaErrorInvalidValue;
  stream->capture = new EmulatedGraph;
  own_capture = stream;
  // Such a call in any thread spoils a global capture. Here one always comes, so that no test depends on timing.
  stream->spoiled = mode == cudaStreamCaptureModeGlobal;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (stream != own_capture) return cudaErrorInvalidValue;
  own_capture = nullptr;
  *graph = std::exchange(stream->capture, nullptr);
  if (!stream->spoiled.exchange(false)) return cudaSuccess;
  delete std::exchange(*graph, nullptr);
  return cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  *executable = new EmulatedGraphExec{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (must_fail(__func__)) return cudaErrorUnknown;
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  // On a card, a bad access ends all CUDA work in its process.
  if (must_fail("graphProcess")) _exit(139);
  stream->queue.insert(stream->queue.end(), executable->nodes.begin() + must_spoil("graph"), executable->nodes.end());
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  attributes->ptxVersion = 90;
  return must_fail(__func__) ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) return cudaSuccess;
  if (size_t(value) > kMaxSharedBytes) return cudaErrorInvalidValue;
  const std::lock_guard lock(tables);
  shared_limits[kernel] = value;
  return cudaSuccess;
}

// The system keeps 1 KB of shared memory for each block. Registers are not counted.
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads,
                                                          size_t shared_bytes) {
  constexpr int kResidentThreads = 1536;
  *blocks = fits_shared(kernel, shared_bytes)
                ? min(int(card.sharedMemPerMultiprocessor / (shared_bytes + 1024)), kResidentThreads / threads)
                : 0;
  return cudaSuccess;
}
