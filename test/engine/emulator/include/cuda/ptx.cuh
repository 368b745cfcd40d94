// Stands in for native/cuda/ptx.cuh, which states what each function does.
#pragma once

#include <cuda_runtime.h>

#include "common/maths.h"

namespace emulator {

void* shared_memory();
void mma(float* c, const uint32_t* a, uint32_t b0, uint32_t b1);
void load_matrices(uint32_t* to, const void* row, bool transposed);
void copy_async(void* to, const void* from, bool real);
void commit_copies();
void wait_copies(int pending);
void prefetch(const void* from, uint32_t bytes);
void await_earlier_kernels();

}  // namespace emulator

namespace rl::gpu {

template <class T> T* shared_memory() { return static_cast<T*>(emulator::shared_memory()); }

inline uint32_t round_pair(float low, float high) {
  bf16 first, second;
  store_as(&first, low);
  store_as(&second, high);
  return first.bits | uint32_t{second.bits} << 16;
}

inline float fast_exp2(float power) { return power < -126 ? 0 : exp2f(power); }

inline void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) { emulator::mma(c, a, b0, b1); }
inline void load_matrices(uint32_t (&to)[4], const bf16* row) { emulator::load_matrices(to, row, false); }
inline void load_matrices_transposed(uint32_t (&to)[4], const bf16* row) { emulator::load_matrices(to, row, true); }

using emulator::commit_copies;
using emulator::copy_async;
template <int kPending> void wait_copies() { emulator::wait_copies(kPending); }

inline uint4 load_once(const bf16* from) { return *reinterpret_cast<const uint4*>(from); }
using emulator::prefetch;
inline void admit_next_kernel() {}
using emulator::await_earlier_kernels;

}  // namespace rl::gpu
