// Runs a grid with a fiber per thread. Blocks, warps and lanes go in seeded random orders, and a warp runs all the way
// to its next block barrier before another starts, which is the schedule that a missing barrier survives least.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <random>
#include <string_view>

#include "cuda/ptx.cuh"
#include "emulator.h"

namespace emulator {
namespace {

struct Fiber {
  // Only its start uses ucontext, whose switches are system calls.
  jmp_buf start, paused;
  GuardedMemory stack{kStackBytes};
  bool fresh, done, must_wait;
  const char* barrier;
  WarpInstruction instruction;
  Copies copies;

  static constexpr size_t kStackBytes = 64 << 10;
};

// There is one emulated GPU in a process, and it runs one grid at a time.
std::mutex gpu;
Fiber* fibers[kMaxThreads];
void* operands_of[kMaxThreads];
jmp_buf host;
const std::function<void()>* kernel;
const char *failure, *skipped_site;
std::minstd_rand order;
char* shared_start;
size_t shared_bytes;
bool starts_early;

// Warps that have yet to reach the next barrier; the running warp's first thread; its lanes that have yet to run.
std::vector<int> warps_left;
int warp_start, lanes_left;
unsigned lane_offset, lane_step;

void start_lanes() {
  const unsigned random = order() >> 8;
  lanes_left = kLanes;
  lane_offset = random;
  lane_step = random >> 5 | 1;
}

void start_warps() {
  warps_left.resize(blockDim.x / kLanes);
  std::iota(warps_left.begin(), warps_left.end(), 0);
  std::shuffle(warps_left.begin(), warps_left.end(), order);
}

// Runs the instruction that the current warp is waiting at, if there is one.
bool finish_warp_instruction() {
  Fiber* const* lanes = fibers + warp_start;
  const WarpInstruction instruction = lanes[0]->instruction;
  for (int lane = 1; lane < kLanes; lane++)
    if (lanes[lane]->instruction != instruction) fail_kernel("not every lane reached a warp-wide instruction");
  if (instruction) instruction(operands_of + warp_start);
  return instruction != nullptr;
}

// Goes on with the next thread that can run, or with the host if the block has ended.
[[noreturn]] void switch_away() {
  if (lanes_left == 0) {
    if (warp_start < 0 || !finish_warp_instruction()) {
      if (warps_left.empty()) {
        for (unsigned i = 1; i < blockDim.x; i++)
          if (fibers[i]->barrier != fibers[0]->barrier) fail_kernel("not every thread reached a barrier");
        if (fibers[0]->done) _longjmp(host, 1);
        start_warps();
      }
      warp_start = warps_left.back() * kLanes;
      warps_left.pop_back();
    }
    start_lanes();
  }
  threadIdx.x = warp_start + (lane_offset + lane_step * lanes_left--) % kLanes;
  Fiber& next = *fibers[threadIdx.x];
  next.barrier = nullptr;
  next.instruction = nullptr;
  _longjmp(next.fresh ? next.start : next.paused, 1);
}

void pause_thread() {
  if (!_setjmp(fibers[threadIdx.x]->paused)) switch_away();
}

void fiber_main() {
  if (!_setjmp(fibers[threadIdx.x]->start)) _longjmp(host, 1);
  fibers[threadIdx.x]->fresh = false;
  (*kernel)();
  if (!own_copies().pending.empty()) fail_kernel("a thread ended with a copy in flight");
  if (fibers[threadIdx.x]->must_wait) fail_kernel("a thread ended without waiting for earlier kernels");
  fibers[threadIdx.x]->done = true;
  switch_away();
}

void create_fiber(unsigned index) {
  fibers[index] = new Fiber;
  threadIdx.x = index;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibers[threadIdx.x]->stack.end() - Fiber::kStackBytes;
  context.uc_stack.ss_size = Fiber::kStackBytes;
  context.uc_link = nullptr;
  makecontext(&context, fiber_main, 0);
  if (!_setjmp(host)) setcontext(&context);
}

void run_block() {
  memset(shared_start, 0xff, shared_bytes);  // NaN, in every type
  for (unsigned i = 0; i < blockDim.x; i++) {
    fibers[i]->fresh = true;
    fibers[i]->done = false;
    fibers[i]->must_wait = starts_early;
    fibers[i]->copies.pending.clear();
  }
  start_warps();
  warp_start = -1;
  lanes_left = 0;
  if (!_setjmp(host)) switch_away();
}

bool ends_with(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

}  // namespace

bool run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  const std::lock_guard lock(gpu);
  static const GuardedMemory shared(kMaxSharedBytes);
  static std::once_flag seeded;
  std::call_once(seeded, [] {
    if (const char* seed = getenv("RL_EMULATOR_SEED")) order.seed(atoi(seed));
  });
  skipped_site = getenv("RL_EMULATOR_SKIP_BARRIER");
  kernel = &thread;
  failure = nullptr;
  starts_early = config.numAttrs > 0;
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  shared_bytes = rl::round_up(config.dynamicSmemBytes, 16);
  shared_start = shared.end() - shared_bytes;
  for (unsigned i = 0; i < blockDim.x; i++)
    if (!fibers[i]) create_fiber(i);

  std::vector<size_t> blocks(size_t{gridDim.x} * gridDim.y * gridDim.z);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), order);
  for (const size_t block : blocks) {
    blockIdx = dim3(block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y);
    run_block();
    if (!failure) continue;
    fprintf(stderr, "emulator: in block (%u, %u, %u), %s\n", blockIdx.x, blockIdx.y, blockIdx.z, failure);
    return false;
  }
  return true;
}

void fail_kernel(const char* reason) {
  failure = reason;
  _longjmp(host, 1);
}

void sync_block(const char* site) {
  if (skipped_site && ends_with(site, skipped_site)) return;
  fibers[threadIdx.x]->barrier = site;
  pause_thread();
}

void meet_warp(WarpInstruction instruction, void* operands) {
  fibers[threadIdx.x]->instruction = instruction;
  operands_of[threadIdx.x] = operands;
  pause_thread();
}

void await_earlier_kernels() { fibers[threadIdx.x]->must_wait = false; }

Copies& own_copies() { return fibers[threadIdx.x]->copies; }

void* shared_memory() { return shared_start; }

bool is_shared_memory(const void* data, size_t bytes) {
  const char* start = static_cast<const char*>(data);
  return start >= shared_start && start + bytes <= shared_start + shared_bytes;
}

}  // namespace emulator
