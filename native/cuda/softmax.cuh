// A softmax's sums over a row of logits, in one pass.
#pragma once

#include "kernel.cuh"

namespace rl::gpu {

// With `z = (logit − top)·rate`, `mass` is the sum of 2^z and `moment` that of z·2^z. NaN or +∞ makes `mass` NaN.
struct SoftmaxSums {
  float rate;
  float top = Max::kNothing, mass = 0, moment = 0;

  RL_DEVICE explicit SoftmaxSums(float temperature) : rate(fminf(kLog2E / temperature, FLT_MAX)) {}

  // Its floor is far below where 2^z becomes 0, and keeps z·2^z from being NaN.
  RL_DEVICE float power(float logit) const {
    const float z = (logit - top) * rate;
    return z < -1000 ? -1000 : z;
  }

  RL_DEVICE void raise_top(float new_top) {
    const float old_top = top;
    top = new_top;
    const float shift = power(old_top), factor = fast_exp2(shift);
    moment = (moment + shift * mass) * factor;
    mass *= factor;
  }

  template <int N> RL_DEVICE void add(const Floats<N>& logits) {
    float new_top = top;
#pragma unroll
    for (int i = 0; i < N; i++) new_top = fmaxf(new_top, logits[i]);
    raise_top(new_top);
#pragma unroll
    for (int i = 0; i < N; i++) {
      const float z = power(logits[i]), weight = fast_exp2(z);
      mass += weight;
      moment += z * weight;
    }
  }

  RL_DEVICE float log_prob(float logit) const { return (logit - top) * rate * kLn2 - logf(mass); }
  RL_DEVICE float entropy() const { return logf(mass) - kLn2 * moment / mass; }
};

}  // namespace rl::gpu
