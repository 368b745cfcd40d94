// The exponential, for softmax and SwiGLU.
#pragma once

#include "simd.h"

namespace rl {

// In place, within 3e-7 relative. Exactly 0 below −87, capped at exp(88), and NaN for NaN. It is one long chain of
// dependent steps, so several vectors take each step together.
template <int N> RL_INLINE void exponentials(Vec (&x)[N]) {
  Vec shifted[N], r[N], series[N];
  // Adding 1.5 · 2^23 leaves the nearest integer to x / ln 2 in the low bits.
  RL_UNROLL for (int i = 0; i < N; i++) {
    x[i] = at_most(x[i], 88.0f);
    shifted[i] = mul_add(x[i], splat(1.44269504f), splat(12582912.0f));
  }
  RL_UNROLL for (int i = 0; i < N; i++) {
    const Vec n = shifted[i] - 12582912.0f;
    r[i] = mul_add(n, splat(2.12194440e-4f), mul_add(n, splat(-0.693359375f), x[i]));
    series[i] = splat(1.0f / 720);
  }
  RL_UNROLL for (const float term : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
    RL_UNROLL for (int i = 0; i < N; i++) series[i] = mul_add(series[i], r[i], splat(term));
  }
  RL_UNROLL for (int i = 0; i < N; i++) x[i] = x[i] < -87.0f ? Vec{} : series[i] * Vec((Words(shifted[i]) + 127) << 23);
}

// Calls `use(index, count, exp(read(index, count)))` along `size` values, in order, as `for_lanes` does.
template <class Read, class Use>
RL_INLINE __attribute__((flatten)) void for_exponentials(int64_t size, Read read, Use use) {
  constexpr int kTogether = 4;
  int64_t done = 0;
  for (; done + kTogether * kLanes <= size; done += kTogether * kLanes) {
    Vec x[kTogether];
    RL_UNROLL for (int i = 0; i < kTogether; i++) x[i] = read(done + i * kLanes, kLanes);
    exponentials(x);
    RL_UNROLL for (int i = 0; i < kTogether; i++) use(done + i * kLanes, kLanes, x[i]);
  }
  for_lanes(size - done, [&](int64_t i, int n) {
    Vec x[] = {read(done + i, n)};
    exponentials(x);
    use(done + i, n, x[0]);
  });
}

}  // namespace rl
