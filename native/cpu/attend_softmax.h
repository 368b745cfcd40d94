// From dot products to weights. Lanes follow positions, so a sum's order is the same wherever the keys are stored.
#pragma once

#include <cfloat>

#include "simd.h"

namespace rl::attend {

constexpr float kLog2E = 1.44269504f;
// An exponential is one long chain of dependent steps, so this many rows take each step together.
constexpr int kTogether = 4;

// In place: 2^x for x up to 127, within 2e-7 relative. Exactly 1 for 0 and 0 for −∞, and NaN for NaN.
template <int N> RL_INLINE void powers_of_two(Vec (&x)[N]) {
  Vec whole[N], series[N];
  RL_UNROLL for (int i = 0; i < N; i++) {
#ifdef __AVX512BF16__
    const Vec fraction = _mm512_reduce_ps(x[i], _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    whole[i] = x[i] - fraction;
    x[i] = fraction;
#else
    // Adding this leaves the nearest integer in the low bits, with an exponent's bias.
    constexpr float kShift = 12582912.0f + 127;
    x[i] = -127.0f > x[i] ? splat(-127.0f) : x[i];
    const Vec shifted = x[i] + kShift;
    x[i] -= shifted - kShift;
    whole[i] = Vec(Words(shifted) << 23);
#endif
    series[i] = splat(0.00132647273f);
  }
  RL_UNROLL for (const float term : {0.00967151299f, 0.0555073358f, 0.240222424f, 0.693147004f, 1.0f}) {
    RL_UNROLL for (int i = 0; i < N; i++) series[i] = mul_add(series[i], x[i], splat(term));
  }
  RL_UNROLL for (int i = 0; i < N; i++) {
#ifdef __AVX512BF16__
    x[i] = _mm512_maskz_scalef_ps(0xffff, series[i], whole[i]);
#else
    x[i] = series[i] * whole[i];
#endif
  }
}

// It passes over a NaN in `a`.
RL_INLINE Vec larger(Vec a, Vec b) { return a > b ? a : b; }

// Joins the lanes in a fixed tree. Every lane gets the result.
template <int Distance = kLanes / 2, class Join, size_t... I>
RL_INLINE Vec join_lanes(Vec v, Join join, std::index_sequence<I...> lanes) {
  v = join(v, Vec(RL_SHUFFLE(Words(v), Words(v), (I ^ Distance)...)));
  if constexpr (Distance > 1) return join_lanes<Distance / 2>(v, join, lanes);
  return v;
}

RL_INLINE float lane_total(Vec v) {
  return join_lanes(v, [](Vec a, Vec b) { return a + b; }, std::make_index_sequence<kLanes>())[0];
}

// Positions `begin…end`.
struct Range {
  int64_t begin, end;

  bool empty() const { return begin >= end; }
  int64_t size() const { return end - begin; }
  Range within(Range other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  Range after(int64_t origin) const { return {begin - origin, end - origin}; }
  // Widened to multiples of a power of two.
  Range aligned(int64_t unit) const { return {begin & -unit, (end + unit - 1) & -unit}; }
};

// Sets the scores in `all`, which is whole vectors, to −∞ where they are not `seen`.
RL_INLINE void hide(float* scores, Range all, Range seen) {
  const Ints lanes = lane_numbers(std::make_index_sequence<kLanes>());
  for (int64_t i = all.begin; i < std::min(seen.begin, all.end); i += kLanes)
    store(scores + i, lanes < int32_t(seen.begin - i) ? splat(-INFINITY) : load(scores + i));
  for (int64_t i = std::max(all.begin, seen.end & -kLanes); i < all.end; i += kLanes)
    store(scores + i, lanes < int32_t(seen.end - i) ? load(scores + i) : splat(-INFINITY));
}

// Replaces `kTogether` rows of scores by weights of type W, which start where their rows do. Gives each row's largest
// score, which has a weight of 1, and the sums of its weights by lane. `rate` turns a score into a power of two.
template <class W>
RL_INLINE void weigh(float* scores, int64_t stride, Range all, float rate, Vec (&tops)[kTogether],
                     Vec (&masses)[kTogether]) {
  RL_UNROLL for (int r = 0; r < kTogether; r++) tops[r] = splat(-FLT_MAX), masses[r] = Vec{};
  for (int64_t i = all.begin; i < all.end; i += kLanes)
    RL_UNROLL for (int r = 0; r < kTogether; r++) tops[r] = larger(load(scores + r * stride + i), tops[r]);
  RL_UNROLL for (Vec& top : tops) top =
      join_lanes(top, [](Vec a, Vec b) { return larger(a, b); }, std::make_index_sequence<kLanes>());
  for (int64_t i = all.begin; i < all.end; i += kLanes) {
    Vec x[kTogether];
    RL_UNROLL for (int r = 0; r < kTogether; r++) x[r] = (load(scores + r * stride + i) - tops[r]) * rate;
    powers_of_two(x);
    RL_UNROLL for (int r = 0; r < kTogether; r++) {
      store(reinterpret_cast<W*>(scores + r * stride) + i, x[r]);
      masses[r] += x[r];
    }
  }
}

}  // namespace rl::attend
