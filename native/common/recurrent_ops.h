// The ops of recurrent and gated layers. `src/engine/device/recurrent-ops.ts` states what each one computes.
#pragma once

#include "tensor.h"

namespace rl {

// An op's rows: segments, or, if there are `states`, sequences.
struct Pasts {
  Tensor spans, positions, slots, states;
  int rows, skipped, inherited;
};

struct Convolution {
  static constexpr int kMaxTaps = 4;
  Pasts pasts;
  Tensor x, taps, bias;
  bool gated;
};

struct Convolve : Convolution {
  static constexpr const char* name = "convolve";
  Tensor y;
};

struct ConvolveBackward : Convolution {
  static constexpr const char* name = "convolveBackward";
  Tensor dy, dx;
};

struct Delta {
  static constexpr int kMaxDim = 256;
  // The tokens in a chunk, going forward and going backward.
  static constexpr int kChunk = 16, kBackChunk = 32;
  Pasts pasts;
  int heads, key_heads, key_dim, value_dim;
  Tensor qkv, controls, decays, marks;

  // The rest are one head's floats.
  RL_SHARED int matrix() const { return key_dim * value_dim; }
  RL_SHARED int state() const { return matrix() + kChunk * (key_dim + value_dim + 2); }
  // Marks are a header, and then the matrices of two rows.
  static constexpr int kHeader = 16;
  RL_SHARED int mark_floats(bool forward) const { return kHeader + (forward ? 2 : 4) * matrix(); }
  RL_SHARED int room_floats() const { return matrix() / kBackChunk + 2 * key_dim + value_dim; }
};

struct DeltaRule : Delta {
  static constexpr const char* name = "deltaRule";
  Tensor y;
};

struct DeltaRuleBackward : Delta {
  static constexpr const char* name = "deltaRuleBackward";
  Tensor room, dy, d_qkv, d_controls;
};

struct Gating {
  int heads, dim;
  Tensor x, gates, gain;
  int64_t first, stride;
  float eps;

  RL_SHARED int64_t gate_column(int head) const { return first + head * stride; }
};

struct Gate : Gating {
  static constexpr const char* name = "gate";
  Tensor y;
};

struct GateBackward : Gating {
  static constexpr const char* name = "gateBackward";
  Tensor dy, dx, d_gates;
};

}  // namespace rl
