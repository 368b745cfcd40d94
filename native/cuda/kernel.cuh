// What most kernels need: vector loads, reductions in a fixed order, faults, and a launch over a matrix's elements.
#pragma once

#include <algorithm>
#include <cfloat>

#include "cuda/ptx.cuh"
#include "plan.h"

#define RL_DEVICE __device__ __forceinline__

namespace rl::gpu {

constexpr int kLanes = 32;
constexpr int kMaxThreads = 1024;
constexpr unsigned kAllLanes = 0xffffffff;
constexpr float kLog2E = 1.4426950408889634f, kLn2 = 0.6931471805599453f;

RL_DEVICE int lane_index() { return threadIdx.x % kLanes; }
RL_DEVICE int warp_index() { return threadIdx.x / kLanes; }
// `g` and `t` of the fragment layouts in ptx.cuh.
RL_DEVICE int quad_index() { return lane_index() / 4; }
RL_DEVICE int quad_lane() { return threadIdx.x % 4; }

RL_DEVICE void report(const Fault& fault) { atomicCAS(fault.first, 0, fault.code); }

// How a kernel begins, unless it has something to load while it waits.
RL_DEVICE void take_turn() {
  admit_next_kernel();
  await_earlier_kernels();
}

// For a kernel that relies on an earlier kernel's checks, and reports nothing itself.
RL_DEVICE bool has_failed(const Fault& fault) { return *fault.first != 0; }

// N neighbouring values. N is 1, or they fill whole, aligned 16-byte words in memory.
template <int N> struct Floats {
  float at[N];
  RL_DEVICE float& operator[](int i) { return at[i]; }
  RL_DEVICE float operator[](int i) const { return at[i]; }
};

template <int N, class T> RL_DEVICE Floats<N> load(const T* from) {
  Floats<N> values;
  if constexpr (N == 1) {
    values[0] = to_float(*from);
  } else {
    constexpr int kPerVector = 16 / sizeof(T);
#pragma unroll
    for (int i = 0; i < N; i += kPerVector) {
      const uint4 vector = *reinterpret_cast<const uint4*>(from + i);
      const uint32_t words[4] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
      for (int j = 0; j < kPerVector; j++) {
        if constexpr (sizeof(T) == 4)
          values[i + j] = __uint_as_float(words[j]);
        else
          values[i + j] = __uint_as_float(j % 2 ? words[j / 2] & 0xffff0000 : words[j / 2] << 16);
      }
    }
  }
  return values;
}

RL_DEVICE uint4 rounded(const Floats<8>& v) {
  return {round_pair(v[0], v[1]), round_pair(v[2], v[3]), round_pair(v[4], v[5]), round_pair(v[6], v[7])};
}

template <int N, class T> RL_DEVICE void store(T* to, const Floats<N>& v) {
  if constexpr (N == 1) {
    store_as(to, v[0]);
  } else if constexpr (sizeof(T) == 4) {
#pragma unroll
    for (int i = 0; i < N; i += 4) *reinterpret_cast<float4*>(to + i) = {v[i], v[i + 1], v[i + 2], v[i + 3]};
  } else {
    *reinterpret_cast<uint4*>(to) = rounded(v);
  }
}

struct Sum {
  static constexpr float kNothing = 0;
  template <class T> RL_DEVICE T operator()(T a, T b) const { return a + b; }
};

// It passes over NaN. Its floor is finite, so subtracting a maximum from −∞ gives no NaN.
struct Max {
  static constexpr float kNothing = -FLT_MAX;
  RL_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// A butterfly over each run of `lanes` lanes, a power of two. They all get the same bits.
template <class Join, class T> RL_DEVICE T warp_reduce(T value, int lanes = kLanes) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2)
    if (distance < lanes) value = Join()(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

// A butterfly within warps, and then one over them. `slots` is shared memory for a value per lane, which no other
// reduction of the kernel may use.
template <class Join, class T> RL_DEVICE T block_reduce(T value, T* slots) {
  value = warp_reduce<Join>(value);
  if (blockDim.x == kLanes) return value;
  if (lane_index() == 0) slots[warp_index()] = value;
  __syncthreads();
  return warp_reduce<Join>(lane_index() < int(blockDim.x / kLanes) ? slots[lane_index()] : T(Join::kNothing));
}

// Whole warps for this many items, up to a limit.
inline int threads_for(int64_t items, int limit) {
  return int(std::clamp<int64_t>(round_up(items, kLanes), kLanes, limit));
}

constexpr int kColumnThreads = 128;

// A launch for `for_columns`, in which `blockIdx.x` is the row.
inline Launch over_columns(int64_t rows, int64_t vectors) {
  const int threads = threads_for(vectors, kColumnThreads);
  return {grid_of(rows, std::min<int64_t>(ceil_div(vectors, threads), 4096)), threads};
}

// Visits this thread's share of a row, N columns at a time. The row is split over `gridDim.y` blocks.
template <int N, class Visit> RL_DEVICE void for_columns(int64_t cols, Visit visit) {
  const int64_t step = int64_t{gridDim.y} * blockDim.x * N;
  for (int64_t column = int64_t{blockIdx.y * blockDim.x + threadIdx.x} * N; column < cols; column += step)
    visit(column);
}

template <int N> using Constant = std::integral_constant<int, N>;

// Calls `use` with the number of columns that a thread takes at once: 8 if rows stay aligned, and otherwise 1.
template <class Use> void with_width(int64_t cols, Use use) {
  if (cols % 8 == 0)
    use(Constant<8>());
  else
    use(Constant<1>());
}

// Calls `use` with a value of the tensor's element type.
template <class Use> void with_type(const Tensor& tensor, Use use) {
  if (tensor.type == DType::bf16)
    use(bf16());
  else
    use(float());
}

}  // namespace rl::gpu
