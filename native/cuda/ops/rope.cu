// rope and ropeBackward on `[T, (heads + 2·kvHeads)·headDim]`. The norm and the rotation are fp32, with one rounding.
// A thread holds 8 of a head's pairs, and sums them in order; a butterfly joins the head's threads.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

// Elements `i…` and `i + headDim / 2…` of a head, a row of gains or a row of the table.
struct Pairs {
  Floats<8> first, second;
};

// Where a thread works. Threads past the end of a head or row hold zeros, since they take part in the shuffles.
struct PairPlace {
  int head, offset, half, lanes;
  bool real;

  RL_DEVICE PairPlace(const Heads& heads, int head_count, int head_lanes) : half(heads.dim / 2), lanes(head_lanes) {
    const int thread = blockIdx.y * blockDim.x + threadIdx.x;
    head = thread / lanes;
    offset = thread % lanes * 8;
    real = head < head_count && offset < half;
  }

  template <class T> RL_DEVICE Pairs read(const T* from) const {
    return real ? Pairs{load<8>(from + offset), load<8>(from + half + offset)} : Pairs{};
  }

  RL_DEVICE bf16* head_in(const Tensor& tensor) const { return tensor.row<bf16>(blockIdx.x) + head * 2 * half; }

  RL_DEVICE void write(const Tensor& tensor, const Pairs& pairs) const {
    if (!real) return;
    store(head_in(tensor) + offset, pairs.first);
    store(head_in(tensor) + half + offset, pairs.second);
  }

  RL_DEVICE Pairs gains(const Rotation& op) const { return read(op.gains.row<float>(head < op.heads.query ? 0 : 1)); }

  RL_DEVICE float dot(const Pairs& a, const Pairs& b) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) sum += a.first[i] * b.first[i] + a.second[i] * b.second[i];
    return warp_reduce<Sum>(sum, lanes);
  }
};

// The row's cosines and sines, or null if its position is out of range.
RL_DEVICE const float* angles_of(const Rotation& op) {
  const int32_t position = *op.positions.row<int32_t>(blockIdx.x);
  return position < -1 || max(position, 0) >= op.table.rows ? nullptr : op.table.row<float>(max(position, 0));
}

RL_DEVICE void rotate(Pairs& x, const Pairs& angles, float direction) {
#pragma unroll
  for (int i = 0; i < 8; i++) rotate_pair(x.first[i], x.second[i], angles.first[i], direction * angles.second[i]);
}

RL_DEVICE void scale_by(Pairs& x, const Pairs& gains, float factor) {
#pragma unroll
  for (int i = 0; i < 8; i++) {
    x.first[i] = gains.first[i] * (x.first[i] * factor);
    x.second[i] = gains.second[i] * (x.second[i] * factor);
  }
}

__global__ void rope_forward(const Rope op, int head_count, int head_lanes, Fault bad_position) {
  const PairPlace place(op.heads, head_count, head_lanes);
  const Pairs x = place.read(place.head_in(op.qkv));
  const float* angles = angles_of(op);
  if (!angles) return report(bad_position);
  Pairs y = x;
  if (op.gains) scale_by(y, place.gains(op), inverse_rms(place.dot(x, x), op.heads.dim, op.eps));
  rotate(y, place.read(angles), 1);
  if (place.head >= op.heads.query + op.heads.kv) y = x;
  place.write(op.y, y);
}

__global__ void rope_backward(const RopeBackward op, int head_count, int head_lanes, Fault bad_position) {
  const PairPlace place(op.heads, head_count, head_lanes);
  Pairs grad = place.read(place.head_in(op.grad));
  const float* angles = angles_of(op);
  if (!angles) return report(bad_position);
  rotate(grad, place.read(angles), -1);
  if (op.gains) {
    const Pairs x = place.read(place.head_in(op.qkv));
    scale_by(grad, place.gains(op), 1);
    const float inverse = inverse_rms(place.dot(x, x), op.heads.dim, op.eps);
    const float mean_dot = place.dot(grad, x) / float(op.heads.dim);
#pragma unroll
    for (int i = 0; i < 8; i++) {
      grad.first[i] = rms_norm_gradient(grad.first[i], x.first[i], inverse, mean_dot);
      grad.second[i] = rms_norm_gradient(grad.second[i], x.second[i], inverse, mean_dot);
    }
  }
  place.write(op.grad, grad);
}

template <class Op> void add_rotation(Plan& plan, void (*kernel)(Op, int, int, Fault), const Op& op, bool copy_values) {
  require_bf16(op.qkv);
  const int head_count = op.heads.query + op.heads.kv * (copy_values ? 2 : 1);
  int head_lanes = 1;
  while (head_lanes * 16 < op.heads.dim) head_lanes *= 2;
  plan.launch(kernel, over_columns(op.qkv.rows, head_count * head_lanes), op, head_count, head_lanes,
              plan.fault("a position is out of range"));
}

}  // namespace

void add_steps(Plan& plan, const Rope& op) { add_rotation(plan, rope_forward, op, op.y.data != op.qkv.data); }

void add_steps(Plan& plan, const RopeBackward& op) { add_rotation(plan, rope_backward, op, false); }

}  // namespace rl::gpu
