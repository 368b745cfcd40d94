// rope and ropeBackward on `[T, (heads + 2·kvHeads)·headDim]`. The arithmetic is in rope.cuh.
#include "cuda/rope.cuh"

namespace rl::gpu {
namespace {

RL_DEVICE PairPlace place_in_row(const Rotation& op, int head_count) {
  const int head = (blockIdx.y * blockDim.x + threadIdx.x) / lanes_of(op.heads);
  return PairPlace(op, blockIdx.x, head, head < head_count);
}

template <bool kSliced>
__global__ void rope_forward(const Rope op, const Slices qkv, int head_count, Fault bad_position) {
  take_turn();
  const PairPlace place = place_in_row(op, head_count);
  const Pairs x = place.read<kSliced>(qkv);
  const float* angles = angles_of(op, place.row);
  if (!angles) return report(bad_position);
  rotate_head(op, place, x, place.gains(op), place.angles(angles));
}

__global__ void rope_backward(const RopeBackward op, int head_count, Fault bad_position) {
  take_turn();
  const PairPlace place = place_in_row(op, head_count);
  Pairs grad = place.read(place.head_in(op.grad));
  const Pairs x = place.has_norm(op) ? place.read(place.head_in(op.qkv)) : Pairs{};
  const float* angles = angles_of(op, place.row);
  if (!angles) return report(bad_position);
  if (place.turns()) rotate(grad, place.angles(angles), -1);
  if (op.gains || op.value_norm) {
    scale_by(grad, place.gains(op), 1);
    const float inverse = inverse_rms(place.dot(x, x), op.heads.dim, op.eps);
    const float mean_dot = place.dot(grad, x) / float(op.heads.dim);
#pragma unroll
    for (int i = 0; i < 8; i++) {
      if (!place.has_norm(op)) break;
      grad.first[i] = rms_norm_gradient(grad.first[i], x.first[i], inverse, mean_dot);
      grad.second[i] = rms_norm_gradient(grad.second[i], x.second[i], inverse, mean_dot);
    }
  }
  place.write(op.grad, grad);
}

Fault position_fault(Plan& plan) { return plan.fault("a position is out of range"); }

Launch over_heads(const Rotation& op, int head_count) {
  return over_columns(op.qkv.rows, head_count * lanes_of(op.heads));
}

}  // namespace

void add_steps(Plan& plan, const Rope& op, const Slices& qkv) {
  require_bf16(op.qkv);
  const Fault bad_position = position_fault(plan);
  if (const auto* attention = plan.next<PagedAttention>(); attention && can_fuse(op, *attention))
    return add_steps(plan.take_next(), *attention, {op, qkv, bad_position});
  const bool has_values = op.y.data == op.qkv.data && qkv.count == 0 && !op.value_norm;
  const int head_count = op.heads.query + op.heads.kv * (has_values ? 1 : 2);
  plan.launch(qkv.count > 0 ? rope_forward<true> : rope_forward<false>, over_heads(op, head_count), op, qkv, head_count,
              bad_position);
}

void add_steps(Plan& plan, const Rope& op) { add_steps(plan, op, {op.qkv}); }

void add_steps(Plan& plan, const RopeBackward& op) {
  require_bf16(op.qkv);
  const int head_count = op.heads.query + op.heads.kv * (op.value_norm ? 2 : 1);
  plan.launch(rope_backward, over_heads(op, head_count), op, head_count, position_fault(plan));
}

}  // namespace rl::gpu
