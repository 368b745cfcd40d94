// The kernels in this folder are written once, for a `Team`: a CPU thread with its vectors, or a GPU block with its
// warps.
//
//   V                          what one lane of a GPU, or one vector of the CPU, holds
//   load, store, splat, mul_add, sigmoid
//   each(count, body(i))       a warp or a thread steps through `count` values, a multiple of 16
//   sum(count, term(i))        the same, and adds the terms in a fixed order
//
// The whole team makes the other calls, and each ends when all of its results can be read.
//
//   rows(count, body(r))       each row goes to one warp, which may call `each` and `sum`
//   scalars(count, body(i))    each item goes to one thread
//   multiply(product)          each output is one chain of multiply-adds in depth order
//   transpose(to, to_cols, from, rows, cols)    both counts are multiples of 16
#pragma once

#include "common/ops.h"

#ifdef __CUDACC__
#define RL_TEAM __device__ __forceinline__
#define RL_TEAM_UNROLL _Pragma("unroll")
#else
#define RL_TEAM inline
#define RL_TEAM_UNROLL _Pragma("GCC unroll 4")
#endif

namespace rl::team {

// An fp32 matrix with any strides.
struct View {
  const float* data;
  int row, col = 1;

  RL_SHARED View transposed() const { return {data, col, row}; }
};

// `c [rows, cols] = a [rows, depth] · b [depth, cols]`, where `b` and `c` are dense and `cols` is a multiple of 16.
struct Product {
  float* c;
  View a;
  const float* b;
  int rows, depth, cols;
  bool accumulate = false;
};

constexpr bool kAdded = true;

RL_SHARED int least(int a, int b) { return a < b ? a : b; }
RL_SHARED int most(int a, int b) { return a > b ? a : b; }

template <class V> RL_SHARED V silu_slope(V x, V sigmoid) { return sigmoid * (1.0f + x * (1.0f - sigmoid)); }

// Deals out a task's memory. With none, it only counts.
struct Dealer {
  float* memory;
  int used = 0;

  RL_SHARED float* take(int floats) {
    used += floats;
    return memory ? memory + used - floats : nullptr;
  }
};

// Sets `floats` values to `value(i)`.
template <class Team, class Value> RL_TEAM void set_all(float* to, int floats, Value value) {
  constexpr int kPiece = 512;
  Team::rows(ceil_div(floats, kPiece), [=](int piece) {
    const int first = piece * kPiece;
    Team::each(least(kPiece, floats - first), [=](int i) { Team::store(to + first + i, value(first + i)); });
  });
}

template <class Team> RL_TEAM void clear(float* to, int floats) {
  set_all<Team>(to, floats, [](int) { return Team::splat(0); });
}

template <class Team> RL_TEAM void copy(float* to, const float* from, int floats, float scale = 1) {
  set_all<Team>(to, floats, [=](int i) { return Team::load(from + i) * scale; });
}

template <class Team> RL_TEAM void add(float* to, const float* from, int floats) {
  set_all<Team>(to, floats, [=](int i) { return Team::load(to + i) + Team::load(from + i); });
}

}  // namespace rl::team
