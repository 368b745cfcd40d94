// The shapes of the ops in `src/engine/device/recurrent-ops.ts`.
#pragma once

#include "fields.h"

namespace rl::recurrent {

constexpr DType f32 = DType::f32, i32 = DType::i32;

inline Want like(const Tensor& tensor) { return {tensor.type, tensor.rows, tensor.cols}; }

inline int counted(const Fields& f, const char* key, int64_t rows) {
  return int(std::min(rows, f.tensor(key, Want(i32, kAny, 1).optional()).rows));
}

// With no `state_floats`, the rows must be segments.
inline Pasts pasts_of(const Fields& f, int64_t rows, int64_t state_floats = 0) {
  Pasts pasts{};
  pasts.rows = int(rows);
  if (state_floats == 0 || f.has("segments")) {
    pasts.spans = f.tensor("segments", {i32, kAny, 3});
    pasts.skipped = counted(f, "skipped", rows);
    return pasts;
  }
  pasts.spans = f.tensor("sequences", {i32, kAny, 3});
  pasts.positions = f.tensor("positions", {i32, rows, 1});
  pasts.slots = f.tensor("slots", {i32, pasts.spans.rows, 3});
  pasts.states = f.tensor("states", Want(f32, kAny, state_floats).written());
  return pasts;
}

inline Convolution convolution_of(const Fields& f, bool forward) {
  Convolution op;
  op.taps = f.tensor("taps", {f32, kAny, kAny});
  const int64_t width = op.taps.rows, channels = op.taps.cols;
  require(width >= 2 && width <= Convolution::kMaxTaps, "taps must have 2 to 4 rows");
  require(channels % 16 == 0, "the channels must be a multiple of 16");
  op.gated = f.flag("gated");
  op.x = f.tensor("x", any_float(kAny, op.gated ? 3 * channels : kAny));
  require(op.x.cols >= channels, "x has fewer columns than taps");
  op.bias = f.tensor("bias", Want(f32, 1, channels).optional());
  op.pasts = pasts_of(f, op.x.rows, forward ? (width - 1) * channels : 0);
  return op;
}

inline Want convolved(const Convolution& op) { return Want(op.x.type, op.x.rows, op.taps.cols).written(); }

inline Op convolve(const Fields& f) {
  const Convolution op = convolution_of(f, true);
  return Convolve{op, f.tensor("y", convolved(op))};
}

inline Op convolve_backward(const Fields& f) {
  const Convolution op = convolution_of(f, false);
  return ConvolveBackward{op, f.tensor("dy", convolved(op)), f.tensor("dx", like(op.x).written())};
}

inline int size_of(const Fields& f, const char* key, int most) {
  const int size = int(f.integer(key, 16, most));
  require(size % 16 == 0, "a head's size must be a multiple of 16");
  return size;
}

inline Delta delta_of(const Fields& f, bool forward) {
  Delta op;
  op.heads = int(f.integer("heads", 1, 1024)), op.key_heads = int(f.integer("keyHeads", 1, 1024));
  require(op.heads % op.key_heads == 0, "heads must be a multiple of keyHeads");
  op.key_dim = size_of(f, "keyDim", Delta::kMaxDim), op.value_dim = size_of(f, "valueDim", Delta::kMaxDim);
  op.qkv = f.tensor("qkv", any_float(kAny, 2 * op.key_heads * op.key_dim + op.heads * op.value_dim));
  op.controls = f.tensor("controls", {op.qkv.type, op.qkv.rows, kAny});
  require(op.controls.cols >= 2 * op.heads, "controls needs two columns for each head");
  op.decays = f.tensor("decays", {f32, 2, op.heads});
  op.pasts = pasts_of(f, op.qkv.rows, forward ? op.heads * op.state() : 0);
  if (!forward) op.pasts.inherited = counted(f, "inherited", op.qkv.rows);
  op.marks = f.tensor("marks", Want(f32, 1, op.heads * op.mark_floats(forward)).optional().written());
  return op;
}

inline Want delta_result(const Delta& op) { return {op.qkv.type, op.qkv.rows, op.heads * op.value_dim}; }

inline Op delta_rule(const Fields& f) {
  const Delta op = delta_of(f, true);
  return DeltaRule{op, f.tensor("y", delta_result(op).written())};
}

inline Op delta_rule_backward(const Fields& f) {
  const Delta op = delta_of(f, false);
  require(op.marks || op.pasts.skipped + op.pasts.inherited == 0, "skipped and inherited rows need marks");
  return DeltaRuleBackward{op, f.tensor("room", Want(f32, op.qkv.rows, op.heads * op.room_floats()).written()),
                           f.tensor("dy", delta_result(op)), f.tensor("dQkv", like(op.qkv).written()),
                           f.tensor("dControls", like(op.controls).written())};
}

inline Gating gating_of(const Fields& f) {
  Gating op;
  op.heads = int(f.integer("heads", 1, 1024)), op.dim = size_of(f, "headDim", 1 << 16);
  op.x = f.tensor("x", any_float(kAny, op.heads * op.dim));
  op.gates = f.tensor("gates", {op.x.type, op.x.rows, kAny});
  op.stride = f.integer("stride", op.dim, INT32_MAX);
  op.first = f.integer("first", 0, op.gates.cols - (op.heads - 1) * op.stride - op.dim);
  op.gain = f.tensor("gain", Want(f32, 1, op.dim).optional());
  op.eps = f.number("eps");
  return op;
}

inline Op gate(const Fields& f) {
  const Gating op = gating_of(f);
  return Gate{op, f.tensor("y", like(op.x).written())};
}

inline Op gate_backward(const Fields& f) {
  const Gating op = gating_of(f);
  return GateBackward{op, f.tensor("dy", like(op.x)), f.tensor("dx", like(op.x).written()),
                      f.tensor("dGates", like(op.gates).written())};
}

}  // namespace rl::recurrent
