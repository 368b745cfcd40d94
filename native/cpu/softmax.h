// The softmax of one row of logits. Sampling and training share it, so they agree to the last bit.
//
// Weights are summed in fp32 within a span of the vocabulary, and the spans in fp64, in order.
#pragma once

#include "exp.h"

namespace rl {

struct Softmax {
  static constexpr int64_t kSpan = 256;

  // Calls `note(first, total)` after each span, with the sum of the weights so far.
  template <class Note>
  Softmax(const float* logits, int64_t size, float temperature, const Note& note)
      : Softmax(logits, size, temperature, note, [](int64_t, int, Vec) {}) {}

  // Also calls `keep(index, count, weights)` along the row. It may overwrite the logits up to those that it is given.
  template <class Note, class Keep>
  Softmax(const float* logits, int64_t size, float temperature, const Note& note, Keep keep)
      : most(largest(logits, size)), coldness(std::min(1 / temperature, 1e30f)) {
    for (int64_t first = 0; first < size; first += kSpan) {
      Vec weights{}, moments{};
      for_weights(logits + first, std::min(kSpan, size - first), [&](int64_t i, int n, Vec weight) {
        weight = first_lanes(weight, n);
        weights += weight;
        // A logit of −∞ has no weight, and must not make NaN.
        moments = mul_add(weight, Vec(Ints(shifted(load(logits + first + i, n))) & (weight != 0)), moments);
        keep(first + i, n, weight);
      });
      total += sum_lanes(weights);
      moment += sum_lanes(moments);
      note(first, total);
    }
  }

  // Calls `use(index, count, weights)` along some logits.
  template <class Use> RL_INLINE void for_weights(const float* logits, int64_t size, Use use) const {
    for_exponentials(size, [logits, self = *this](int64_t i, int n) { return self.shifted(load(logits + i, n)); }, use);
  }

  template <class V> V shifted(V logits) const { return (logits - most) * coldness; }
  float log_prob(float logit) const { return float(shifted(logit) - std::log(total)); }
  float entropy() const { return float(std::log(total) - moment / total); }

  float most, coldness;
  double total = 0, moment = 0;
};

}  // namespace rl
