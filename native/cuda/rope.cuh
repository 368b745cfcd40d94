// A thread's share of `rope` and `ropeBackward`: 8 of a head's pairs, which it sums in order. A butterfly joins the
// head's threads. The norm and the rotation are fp32, with one rounding.
#pragma once

#include "slices.cuh"

namespace rl::gpu {

// Elements `i…` and `i + R / 2…` of a head, a row of gains or a row of the table. Past the R that are rotated, the two
// halves of the rest of a head are paired in the same way.
struct Pairs {
  Floats<8> first, second;
};

// The threads that a head takes: a power of two.
RL_SHARED int lanes_of(const Heads& heads) {
  int lanes = 1;
  while (lanes * 16 < heads.dim) lanes *= 2;
  return lanes;
}

// Where a thread works. Threads past the end of a head or row hold zeros, since they take part in the shuffles.
struct PairPlace {
  int row, head, dim, offset, gap, lanes;
  bool real, is_rotated, is_value;

  RL_DEVICE PairPlace(const Rotation& op, int row, int head, bool is_wanted)
      : row(row), head(head), dim(op.heads.dim), lanes(lanes_of(op.heads)) {
    const int pair = (threadIdx.x & (lanes - 1)) * 8, rotated_pairs = int(op.table.cols) / 2;
    real = is_wanted && pair < dim / 2;
    is_rotated = pair < rotated_pairs;
    is_value = head >= op.heads.query + op.heads.kv;
    offset = is_rotated ? pair : pair + rotated_pairs;
    gap = is_rotated ? rotated_pairs : dim / 2 - rotated_pairs;
  }

  template <class T> RL_DEVICE Pairs read(const T* from) const {
    return real ? Pairs{load<8>(from + offset), load<8>(from + gap + offset)} : Pairs{};
  }

  template <bool kSliced> RL_DEVICE Pairs read(const Slices& from) const {
    Floats<8> runs[2] = {};
    if (real) from.read<kSliced, 4>(runs, row, head * dim + offset, gap);
    return {runs[0], runs[1]};
  }

  RL_DEVICE bf16* head_in(const Tensor& tensor) const { return tensor.row<bf16>(row) + head * dim; }

  RL_DEVICE void write(const Tensor& tensor, const Pairs& pairs) const {
    if (!real) return;
    store(head_in(tensor) + offset, pairs.first);
    store(head_in(tensor) + gap + offset, pairs.second);
  }

  RL_DEVICE bool has_norm(const Rotation& op) const { return is_value ? op.value_norm : bool(op.gains); }
  RL_DEVICE bool turns() const { return is_rotated && !is_value; }
  RL_DEVICE Pairs angles(const float* table_row) const { return turns() ? read(table_row) : Pairs{}; }

  RL_DEVICE Pairs gains(const Rotation& op) const {
    constexpr Floats<8> kOnes = {{1, 1, 1, 1, 1, 1, 1, 1}};
    return op.gains && !is_value ? read(op.gains.row<float>(head < op.heads.query ? 0 : 1)) : Pairs{kOnes, kOnes};
  }

  RL_DEVICE float dot(const Pairs& a, const Pairs& b) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) sum += a.first[i] * b.first[i] + a.second[i] * b.second[i];
    return warp_reduce<Sum>(sum, lanes);
  }
};

// A row's cosines and sines, or null if its position is out of range.
RL_DEVICE const float* angles_of(const Rotation& op, int row) {
  const int32_t position = *op.positions.row<int32_t>(row);
  return position < -1 || max(position, 0) >= op.table.rows ? nullptr : op.table.row<float>(max(position, 0));
}

// Each product is rounded by itself. Left free, the compiler fuses one of a sum's two products into it, and may pick
// another in each kernel, so that joining kernels would change bits.
RL_DEVICE void rotate(Pairs& x, const Pairs& angles, float direction) {
#pragma unroll
  for (int i = 0; i < 8; i++) {
    const float first = x.first[i], second = x.second[i], cosine = angles.first[i], sine = direction * angles.second[i];
    x.first[i] = __fmul_rn(first, cosine) - __fmul_rn(second, sine);
    x.second[i] = __fmul_rn(second, cosine) + __fmul_rn(first, sine);
  }
}

RL_DEVICE void scale_by(Pairs& x, const Pairs& gains, float factor) {
#pragma unroll
  for (int i = 0; i < 8; i++) {
    x.first[i] = gains.first[i] * (x.first[i] * factor);
    x.second[i] = gains.second[i] * (x.second[i] * factor);
  }
}

// By whole warps: writes the rotated `x`.
RL_DEVICE void rotate_head(const Rope& op, const PairPlace& place, const Pairs& x, const Pairs& gains,
                           const Pairs& angles) {
  Pairs y = x;
  if (op.gains || op.value_norm) {
    const float inverse = inverse_rms(place.dot(x, x), op.heads.dim, op.eps);
    if (place.has_norm(op)) scale_by(y, gains, inverse);
  }
  if (place.turns()) rotate(y, angles, 1);
  place.write(op.y, y);
}

// A `rope` that the decoding kernel does first, each block for its own heads.
struct FusedRope {
  Rope op;
  Slices qkv;
  Fault bad_position;
};

bool can_fuse(const Rope& rope, const PagedAttention& attention);
void add_steps(Plan& plan, const PagedAttention& op, const FusedRope& rope);

}  // namespace rl::gpu
