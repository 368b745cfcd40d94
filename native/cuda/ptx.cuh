// Every line of inline PTX in the back end. The test emulator has a header of the same name in its place.
//
// In a warp's fragments, lane `4g + t` holds these elements (PTX ISA, "Matrix Fragments for mma.m16n8k16"). A register
// holds two bf16 neighbours along k, the first in its low half.
//   a [16 × 16]: a[0] = (g, 2t…), a[1] = (g + 8, 2t…), a[2] = (g, 2t + 8…), a[3] = (g + 8, 2t + 8…)
//   b [16 × 8]:  b0 = (2t…, g), b1 = (2t + 8…, g)
//   c [16 × 8]:  c[0], c[1] = (g, 2t…), c[2], c[3] = (g + 8, 2t…)
#pragma once

#include <cuda_runtime.h>

#include "common/maths.h"

namespace rl::gpu {

// The block's shared memory, whose size the launch gives.
template <class T> __device__ __forceinline__ T* shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared);
}

// Two bf16 values, each rounded to nearest.
__device__ __forceinline__ uint32_t round_pair(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Within 2 units in the last place. Subnormal results become 0.
__device__ __forceinline__ float fast_exp2(float power) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(power));
  return result;
}

// c += a·b, by the whole warp.
__device__ __forceinline__ void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return uint32_t(__cvta_generic_to_shared(pointer));
}

// Loads four 8 × 8 matrices from shared memory. Lane `8m + r` points to row r of matrix m, and lane `4g + t` gets
// elements (g, 2t…) of each.
__device__ __forceinline__ void load_matrices(uint32_t (&to)[4], const bf16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}

// The same, but lane `4g + t` gets elements (2t…, g).
__device__ __forceinline__ void load_matrices_transposed(uint32_t (&to)[4], const bf16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}

// Starts to copy 16 bytes to shared memory, or to write zeros there if `real` is false.
__device__ __forceinline__ void copy_async(bf16* to, const bf16* from, bool real) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(real ? 16 : 0)
               : "memory");
}

// Makes a group of the copies that this thread has started since the last one.
__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for this thread's groups, except the newest `kPending`. Other threads see the data only after a barrier.
template <int kPending> __device__ __forceinline__ void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Loads 16 bytes that no kernel in flight writes, and that will not be wanted again soon.
__device__ __forceinline__ uint4 load_once(const bf16* from) {
  uint4 to;
  asm volatile("ld.global.cs.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(to.x), "=r"(to.y), "=r"(to.z), "=r"(to.w)
               : "l"(__cvta_generic_to_global(from)));
  return to;
}

// The rest does nothing before compute capability 9.0.

// Starts to bring a multiple of 16 bytes into the L2 cache.
__device__ __forceinline__ void prefetch([[maybe_unused]] const bf16* from, [[maybe_unused]] uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(from)), "r"(bytes));
#endif
}

// Once every block has called this or ended, the next kernel may start.
__device__ __forceinline__ void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits until all earlier kernels have ended. Every thread must call it, and before that may write nothing but shared
// memory, and read no tensor that is `pending`.
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace rl::gpu
