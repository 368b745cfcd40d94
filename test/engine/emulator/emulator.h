// What the emulator's parts give each other. docs/cuda.md describes the whole, and its switches.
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
