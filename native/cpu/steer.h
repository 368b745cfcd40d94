// The steering of one row of logits. A cut sorts nothing: it lists the tokens above a cheap bound, and selects there.
#pragma once

#include "common/steering.h"
#include "softmax.h"

namespace rl {

struct Candidate {
  float logit;
  int32_t token;

  // The likelier comes first.
  bool operator<(const Candidate& other) const {
    return logit > other.logit || (logit == other.logit && token < other.token);
  }
};

struct SteeredRow {
  float* logits;
  int64_t size;
  // Room for `size` of them.
  Candidate* list;

  // Puts the `count` likeliest tokens first in the list, the least likely of them last.
  void list_likeliest(int64_t count) const {
    // At least `count` tokens reach the `count`-th largest of the spans' maxima.
    const int64_t spans = size / Softmax::kSpan;
    float floor = -INFINITY;
    if (count <= spans) {
      for (int32_t i = 0; i < spans; i++) list[i] = {largest(logits + i * Softmax::kSpan, Softmax::kSpan), i};
      std::nth_element(list, list + count - 1, list + spans);
      floor = list[count - 1].logit;
    }
    std::nth_element(list, list + count - 1, list_from(floor));
  }

  void keep_allowed(const uint32_t* mask) const {
    const Words lanes = Words(lane_numbers(std::make_index_sequence<kLanes>()));
    for_lanes(size, [&](int64_t i, int n) {
      const Words bits = (Words{} + (mask[i / 32] >> i % 32)) >> lanes & 1;
      store(logits + i, bits != 0 ? load(logits + i, n) : splat(-INFINITY), n);
    });
  }

  void keep_top_k(int64_t count) const {
    list_likeliest(count);
    keep_from(list[count - 1].logit);
  }

  void keep_top_p(const Shares& shares, float temperature) const {
    const Softmax softmax(logits, size, temperature, [](int64_t, double) {});
    // All the tokens below this floor have under half of the weight that is to be cut.
    const float floor = softmax.most + temperature * float(std::log((1 - shares.top_p) * softmax.total / (2 * size)));
    Candidate *const end = list_from(floor), *first = list, *last = end;
    for (double missing = shares.nucleus(softmax.total); last - first > 1;) {
      Candidate* middle = first + (last - first) / 2;
      std::nth_element(first, middle, last);
      double weight = 0;
      for (const Candidate* each = first; each < middle; each++) weight += std::exp(softmax.shifted(each->logit));
      if (weight >= missing)
        last = middle;
      else
        first = middle, missing -= weight;
    }
    keep_from(floor);
    for (; last < end; last++) logits[last->token] = -INFINITY;
  }

  void keep_min_p(float min_p, float temperature) const {
    const float most = largest(logits, size), least = temperature * std::log(min_p);
    keep_where([=](Vec values) { return values - most >= least; });
  }

 private:
  // Lists the tokens from `floor` up, and returns the list's end.
  Candidate* list_from(float floor) const {
    Candidate* end = list;
    for (int32_t i = 0; i < size; i++)
      if (logits[i] >= floor) *end++ = {logits[i], i};
    return end;
  }

  void keep_from(float floor) const {
    keep_where([=](Vec values) { return values >= floor; });
  }

  template <class Test> void keep_where(Test is_kept) const {
    for_lanes(size, [&](int64_t i, int n) {
      const Vec values = load(logits + i, n);
      store(logits + i, is_kept(values) ? values : splat(-INFINITY), n);
    });
  }
};

}  // namespace rl
