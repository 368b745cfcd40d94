// The steering of one row of logits, by a whole block. A cut sorts nothing: it searches for the last kept token's rank,
// three bits in each pass over the row. Each thread keeps to its own tokens, so only sums pass between threads.
#pragma once

#include "common/steering.h"
#include "softmax.cuh"

namespace rl::gpu {

struct SteeredRow {
  float* logits;
  int size;
  // Shared memory for two reductions. They take turns, so that each one's barrier also frees the other's slots.
  double (*slots)[kLanes];
  int turn = 0;

  // Larger for a likelier token. With `id_bits`, the first of equal logits ranks highest, and without, they tie.
  RL_DEVICE uint64_t rank(int token, int id_bits) const {
    uint32_t bits;
    const float logit = logits[token];
    memcpy(&bits, &logit, 4);
    const uint32_t ordered = logit < 0 ? ~bits : bits | 0x80000000;
    return uint64_t{ordered} << id_bits | (~uint32_t(token) & ((1u << id_bits) - 1));
  }

  RL_DEVICE int id_bits() const { return 32 - __clz(size); }

  // The rank from which the fewest likeliest tokens weigh `goal`. If rounding leaves them short, all that have weight.
  template <class Weigh> RL_DEVICE uint64_t least_rank(int id_bits, double goal, Weigh weigh) {
    constexpr int kBits = 3, kDigits = 1 << kBits;
    uint64_t low = 0;
    for (int shift = (31 + id_bits) / kBits * kBits; shift >= 0; shift -= kBits) {
      float weights[kDigits] = {}, count = 0;
      for (int i = threadIdx.x; i < size; i += blockDim.x) {
        const uint64_t digit = (rank(i, id_bits) >> shift) - (low >> shift);
        if (digit >= kDigits) continue;
        const float weight = weigh(logits[i]);
        count++;
#pragma unroll
        for (int d = 0; d < kDigits; d++) weights[d] += digit == uint64_t(d) ? weight : 0;
      }
      if (sum(count) <= 1) break;
      int chosen = 0;
      double passed = 0, through = 0;
#pragma unroll
      for (int d = kDigits - 1; d >= 0; d--) {
        if (through > 0 && through >= goal) continue;
        const double weight = sum(weights[d]);
        if (weight > 0) chosen = d, passed = through, through += weight;
      }
      goal -= passed;
      low += uint64_t(chosen) << shift;
    }
    return low;
  }

  RL_DEVICE uint64_t least_rank_of(int count, int id_bits) {
    return least_rank(id_bits, count, [](float) { return 1.0f; });
  }

  template <class Test> RL_DEVICE void keep_where(Test is_kept) const {
    for (int i = threadIdx.x; i < size; i += blockDim.x)
      if (!is_kept(i)) logits[i] = -INFINITY;
  }

  RL_DEVICE void keep_top_k(int count) {
    const uint64_t least = least_rank_of(count, 0);
    keep_where([&](int i) { return rank(i, 0) >= least; });
  }

  RL_DEVICE void keep_shares(const Shares& shares, float temperature) {
    SoftmaxSums sums(temperature);
    for (int i = threadIdx.x; i < size; i += blockDim.x) sums.top = fmaxf(sums.top, logits[i]);
    sums.top = block_reduce<Max>(sums.top, reinterpret_cast<float*>(slots[turn ^= 1]));
    uint64_t least = 0;
    if (shares.top_p < 1) {
      const auto weigh = [&](float logit) { return fast_exp2(sums.power(logit)); };
      for (int i = threadIdx.x; i < size; i += blockDim.x) sums.mass += weigh(logits[i]);
      least = least_rank(id_bits(), shares.nucleus(sum(sums.mass)), weigh);
    }
    const float least_power = log2f(shares.min_p);
    keep_where([&](int i) { return rank(i, id_bits()) >= least && sums.power(logits[i]) >= least_power; });
  }

 private:
  RL_DEVICE double sum(double value) { return block_reduce<Sum>(value, slots[turn ^= 1]); }
};

}  // namespace rl::gpu
