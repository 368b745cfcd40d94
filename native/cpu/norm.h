// RMSNorm's sums over one row or head: in fp32, lane by lane, and then across the lanes.
#pragma once

#include "simd.h"

namespace rl {

inline float inverse_rms_of(const float* x, int64_t size, float eps) {
  Vec squares{};
  for_lanes(size, [&](int64_t i, int n) { squares = mul_add(load(x + i, n), load(x + i, n), squares); });
  return inverse_rms(sum_lanes(squares), size, eps);
}

// `y` may be `x`.
template <class T> void normalise(T* y, const float* x, const float* gain, int64_t size, float eps) {
  const float inverse = inverse_rms_of(x, size, eps);
  for_lanes(size, [&](int64_t i, int n) { store(y + i, load(x + i, n) * inverse * load(gain + i, n), n); });
}

// Calls `emit(index, count, gradient)` along the row.
template <class T, class Emit>
void norm_gradient(const T* dy, const float* x, const float* gain, int64_t size, float eps, const Emit& emit) {
  const auto scaled = [&](int64_t i, int n) { return load(dy + i, n) * load(gain + i, n); };
  Vec dot{};
  for_lanes(size, [&](int64_t i, int n) { dot = mul_add(scaled(i, n), load(x + i, n), dot); });
  const float inverse = inverse_rms_of(x, size, eps), mean_dot = sum_lanes(dot) / float(size);
  for_lanes(size,
            [&](int64_t i, int n) { emit(i, n, rms_norm_gradient(scaled(i, n), load(x + i, n), inverse, mean_dot)); });
}

}  // namespace rl
