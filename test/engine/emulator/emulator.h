// What the emulator's parts give each other. docs/cuda.md says what it can and cannot show.
//
// Shared memory starts as NaN, and it and each allocation end at a guard page. An asynchronous copy turns its
// destination to NaN at once, and delivers only at the wait. Work is done only when the host waits. Kernels run one at
// a time, and one that may start early fails unless every thread waits for earlier kernels.
//
// These environment variables are its switches:
//
//   RL_TRAIN_CUDA_KERNELS=emulated      In a clone, any command takes the emulator for its GPU.
//   RL_EMULATOR_SEED=7                  Another order of threads.
//   RL_EMULATOR_SKIP_BARRIER=FILE:LINE  Leaves out that __syncthreads().
//   RL_EMULATOR_LAUNCHES=FILE           Appends each launch's kernel address and block size.
//   RL_EMULATOR_CARD=large              An H100's 132 multiprocessors. `unified` shares the host's memory.
//   RL_EMULATOR_CAPABILITY=7.5          Reports that compute capability.
//   RL_EMULATOR_FAIL=LIST               Fails any of cudaGetDeviceCount, cudaFuncGetAttributes, cudaLaunchKernelEx and
//                                       cudaGraphLaunch. `earlyStart` fails each launch that may start early, and
//                                       `graphProcess` ends the process at a graph. With `biasAlgorithm` cuBLASLt has
//                                       no algorithm for a bias, and with `anyAlgorithm` none at all.
//   RL_EMULATOR_SPOIL=LIST              Gives wrong results with no error. `earlyStart`, or a kernel's address, leaves
//                                       out a block of those launches. `graph` leaves out a graph's first kernel, and
//                                       `cublasLt` makes products 3% too large.
#pragma once

#include <cuda_runtime.h>

#include <string>
#include <vector>

// Compiled for AVX2 as well, where the loader can choose. That has no fused multiply-add, so the results are the same.
#if defined(__x86_64__) && defined(__GLIBC__)
#define EMULATOR_HOT __attribute__((target_clones("avx2", "default")))
#else
#define EMULATOR_HOT
#endif

namespace emulator {

constexpr int kLanes = 32, kMaxThreads = 1024;
// A consumer card's.
constexpr size_t kMaxSharedBytes = 99 << 10;

// Memory that ends at a page which cannot be touched.
class GuardedMemory {
 public:
  explicit GuardedMemory(size_t bytes);
  GuardedMemory(const GuardedMemory&) = delete;
  ~GuardedMemory();
  char* end() const { return end_; }

 private:
  char *start_, *end_;
};

// runtime.cpp. Work on a stream is done only when the host waits for it, and returns whether it succeeded.
using Work = std::function<bool()>;
cudaError_t enqueue(cudaStream_t stream, Work work);
bool is_device_memory(const void* data, size_t bytes);
// Whether one of the emulator's variables has this item in its list.
bool lists(const char* variable, const std::string& item);
inline bool must_fail(const char* call) { return lists("RL_EMULATOR_FAIL", call); }
inline bool must_spoil(const std::string& work) { return lists("RL_EMULATOR_SPOIL", work); }

// threads.cpp. A kernel that breaks a rule prints why, and fails.
bool run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
[[noreturn]] void fail_kernel(const char* reason);
bool is_shared_memory(const void* data, size_t bytes);

// Waits until the whole warp has come with the same instruction, which is then run once, on every lane's operands.
using WarpInstruction = void (*)(void* const* operands);
void meet_warp(WarpInstruction instruction, void* operands);

// The running thread's asynchronous copies that have not landed.
struct Copies {
  struct Copy {
    void* to;
    const void* from;
    int group;
  };
  std::vector<Copy> pending;
  int committed = 0;
};
Copies& own_copies();

}  // namespace emulator
