// How a row of the `sample` op is steered. `src/engine/device/ops.ts` states what each part does.
#pragma once

#include "tensor.h"

namespace rl {

// A row of `rules`.
struct Rules {
  int32_t top_count, first_edit, edit_count, mask, top_k;
};

// A row of `shares`.
struct Shares {
  float top_p, min_p;

  // The weight that `top_p` keeps. It is a hair less, so that 0.3, which fp32 rounds up, keeps 3 of 10 equal tokens.
  RL_SHARED double nucleus(double total) const { return top_p * total * (1 - 1.0 / (1 << 22)); }
};

// A row of `edits`.
struct Edit {
  float token, bias, divisor, penalty;

  RL_SHARED bool is_within(int64_t vocab) const { return token >= 0 && token < float(vocab); }

  // Leaves the logit as it was in `bias`.
  RL_SHARED void apply(float* logits) {
    float& logit = logits[int32_t(token)];
    const float biased = logit + bias;
    bias = logit;
    logit = (biased < 0 ? biased * divisor : biased / divisor) - penalty;
  }
};

RL_SHARED bool is_allowed(const uint32_t* mask, int64_t token) { return mask[token / 32] >> token % 32 & 1; }

struct Steering {
  static constexpr int kMaxTop = 32;
  Tensor rules, shares, edits, masks, top_tokens, top_log_probs;

  RL_SHARED const Rules& rules_of(int64_t t) const { return rules.row<Rules>()[t]; }
  RL_SHARED const Shares& shares_of(int64_t t) const { return shares.row<Shares>()[t]; }
  RL_SHARED Edit* edits_of(int64_t t) const { return edits.row<Edit>() + rules_of(t).first_edit; }

  RL_SHARED bool is_sound(int64_t t) const {
    const Rules& r = rules_of(t);
    const Shares& s = shares_of(t);
    return r.top_count >= 0 && r.top_count <= top_tokens.cols && r.first_edit >= 0 && r.edit_count >= 0 &&
           r.edit_count <= edits.rows - r.first_edit && r.mask >= -1 && r.mask < masks.rows && r.top_k >= 0 &&
           s.top_p >= 0 && s.top_p <= 1 && s.min_p >= 0 && s.min_p <= 1;
  }

  RL_SHARED bool changes_logits(int64_t t) const {
    const Rules& r = rules_of(t);
    return r.edit_count > 0 || r.mask >= 0 || r.top_k > 0 || shares_of(t).top_p < 1 || shares_of(t).min_p > 0;
  }
};

}  // namespace rl
