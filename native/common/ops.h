// The ops, with their shapes already checked. `src/engine/device/ops.ts` states what each one computes.
#pragma once

#include <variant>
#include <vector>

#include "recurrent_ops.h"
#include "steering.h"
#include "tensor.h"

namespace rl {

struct Pack {
  static constexpr const char* name = "pack";
  Tensor source, weight;
  int64_t first_row;
};

struct Quantise {
  static constexpr const char* name = "quantise";
  Tensor source, weight;
  int64_t first_row;
};

struct Expand {
  static constexpr const char* name = "expand";
  Tensor weight, y;
};

struct Embed {
  static constexpr const char* name = "embed";
  Tensor tokens, weight, y;
};

struct Gather {
  static constexpr const char* name = "gather";
  Tensor x, index, scales, y;
  bool accumulate;
};

struct Copy {
  static constexpr const char* name = "copy";
  Tensor x, y;
  int64_t from, to, width, count, from_step, to_step;
  float scale;
  bool accumulate;
};

struct StoredRows {
  static constexpr int64_t kAlignment = 64;
  // A tensor's first row, the bytes in each row, and where they lie in a row of the store.
  struct Part {
    char* data;
    int64_t bytes, offset;
  };
  Tensor store, slots;
  std::vector<Part> parts;
};

struct Stash : StoredRows {
  static constexpr const char* name = "stash";
};

struct Fetch : StoredRows {
  static constexpr const char* name = "fetch";
};

struct Lora {
  static constexpr int kMaxParts = 4;
  static constexpr int kMaxRank = 256;
  struct Part {
    int64_t column;
    Tensor up, d_up;
  };
  int part_count = 0;  // 0 without an adapter
  int64_t rank = 0;
  float scale = 0;
  Part parts[kMaxParts];
  Tensor down, d_down, hidden;
};

struct Linear {
  static constexpr const char* name = "linear";
  Tensor x, weight, bias, y;
  Lora lora;
  bool forward_only = false;
};

struct LinearBackward {
  static constexpr const char* name = "linearBackward";
  Tensor dy, weight, x, dx;
  Lora lora;
};

struct RmsNorm {
  static constexpr const char* name = "rmsNorm";
  Tensor x, add, sum, gain, y;
  float eps;
};

struct RmsNormBackward {
  static constexpr const char* name = "rmsNormBackward";
  Tensor x, gain, dy, dx, rounded;
  float eps;
  bool accumulate;
};

struct Heads {
  static constexpr int kMaxDim = 512;
  int query, kv, dim;

  RL_SHARED int group() const { return query / kv; }
  RL_SHARED int64_t key_column(int head) const { return int64_t(query + head) * dim; }
  RL_SHARED int64_t value_column(int head) const { return int64_t(query + kv + head) * dim; }
  RL_SHARED int64_t width() const { return value_column(kv); }
};

struct Rotation {
  Heads heads;
  Tensor qkv, positions, table, gains;
  float eps;
  bool value_norm;
};

struct Rope : Rotation {
  static constexpr const char* name = "rope";
  Tensor y;
};

struct RopeBackward : Rotation {
  static constexpr const char* name = "ropeBackward";
  Tensor grad;
};

// A row of `segments`.
struct Segment {
  int32_t start, length, parent;
};

struct Attending {
  static constexpr int32_t kNoWindow = INT32_MAX;
  Heads heads;
  // `queries` is `qkv` unless the op has a tensor of queries alone.
  Tensor qkv, queries, y, log_sums;
  float scale;
  int32_t window;

  // The first position that a query sees.
  RL_SHARED int64_t first_seen(int64_t position) const { return position < window ? 0 : position + 1 - window; }
};

struct FlatAttention : Attending {
  Tensor segments;
  int64_t skipped;
};

struct Attention : FlatAttention {
  static constexpr const char* name = "attention";
};

struct AttentionBackward : FlatAttention {
  static constexpr const char* name = "attentionBackward";
  Tensor dy, d_qkv, d_queries;
  bool accumulate;
};

// A row of `sequences`.
struct Sequence {
  int32_t start, length, prefix_length;
};

// Without `qkv`, it stores nothing.
struct PagedAttention : Attending {
  static constexpr const char* name = "pagedAttention";
  Tensor positions, sequences, page_table, cache;
};

struct Swiglu {
  static constexpr const char* name = "swiglu";
  Tensor gate_up, y;
  bool gelu;
};

struct SwigluBackward {
  static constexpr const char* name = "swigluBackward";
  Tensor gate_up, dy, d_gate_up;
  bool gelu;
};

struct SoftCap {
  static constexpr const char* name = "softCap";
  Tensor logits;
  float cap;
};

struct LogProbs {
  static constexpr const char* name = "logProbs";
  Tensor hidden, weight, targets, temperature, logits, log_probs, entropies, d_hidden;
  float cap;  // 0 for none
};

struct Sample {
  static constexpr const char* name = "sample";
  Tensor logits, temperatures, keys, last_positions, stop_tokens, tokens, positions, counts, sampled, log_probs;
  // Its tensors are absent if no row is steered.
  Steering steering;

  RL_SHARED RowState state(int64_t t) const {
    return {tokens.row<int32_t>(t), positions.row<int32_t>(t), counts.row<int32_t>(t), sampled.row<int32_t>(t),
            log_probs.row<float>(t)};
  }
};

struct GroupAdvantage {
  static constexpr const char* name = "groupAdvantage";
  Tensor rewards, advantages;
  bool scale;
};

struct GradNorm {
  static constexpr const char* name = "gradNorm";
  Tensor grad, norm;
};

struct AdamW {
  static constexpr const char* name = "adamW";
  Tensor params, grad, mean, variance, norm, settings;
};

using Op = std::variant<Pack, Quantise, Expand, Embed, Gather, Copy, Stash, Fetch, Linear, LinearBackward, RmsNorm,
                        RmsNormBackward, Rope, RopeBackward, Attention, AttentionBackward, PagedAttention, Swiglu,
                        SwigluBackward, SoftCap, LogProbs, Sample, GroupAdvantage, GradNorm, AdamW, Convolve,
                        ConvolveBackward, DeltaRule, DeltaRuleBackward, Gate, GateBackward>;

inline const char* name_of(const Op& op) {
  return std::visit([](const auto& each) { return each.name; }, op);
}

}  // namespace rl
