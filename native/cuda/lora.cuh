// The adapters' share of `linear` and `linearBackward`.
//
// These products are thin and bound by memory, so their operands go from global memory straight to fragments. A sum
// does not care which index stands in which of a fragment's slots, so each lane takes neighbouring elements, and loads
// them as one vector. Past a matrix's edge a load repeats the last element and does not branch, so all of a round's
// loads can be in flight together.
#pragma once

#include "kernel.cuh"

namespace rl::gpu {

// Writes `lora.hidden`, and sets `y` to the adapters' term plus the bias. With `rounded_bias`, only what the bias loses
// by rounding goes to `y`, and the rest goes there, for the frozen product to add.
void add_lora_forward(Plan& plan, const Linear& op, bf16* rounded_bias);

// Writes `d_hidden = scale·dy·upᵀ [T, R]` fp32.
void add_hidden_gradient(Plan& plan, const LinearBackward& op, const Tensor& d_hidden);

// Sets `dx` to `d_hidden·downᵀ`.
void add_input_gradient(Plan& plan, const LinearBackward& op, const Tensor& d_hidden);

// The floats of scratch that `add_lora_gradients` needs.
constexpr int64_t kLoraShareFloats = 4 << 20;

// Adds `xᵀ·d_hidden` to `dDown`, and `hiddenᵀ·dy` to each `dUp`.
void add_lora_gradients(Plan& plan, const LinearBackward& op, const float* d_hidden, float* shares);

constexpr int kLoraWarps = 8, kLoraThreads = kLoraWarps * kLanes;

// Keeps the loads before it ahead of the products after it. Otherwise the assembler mixes them to save registers, and
// the warp waits for memory several times in a round.
RL_DEVICE void end_loads() { __syncwarp(); }

// Whether the op's rows and parts all start and end on 16-byte boundaries.
inline bool is_aligned(const Tensor& weight, const Lora& lora) {
  bool aligned = weight.rows % 8 == 0 && weight.cols % 8 == 0;
  for (int p = 0; p < lora.part_count; p++) aligned &= lora.parts[p].column % 8 == 0 && lora.parts[p].up.cols % 8 == 0;
  return aligned;
}

// A `depth × width` operand in fp32, which is stored transposed in the backward pass.
struct Factor {
  const float* data;
  int64_t stride;
  int depth, width;

  // Elements `(k…, n)`. Those past the depth meet zeros in the other operand, and those past the width are not stored.
  // `kWhole` says that the depth is a multiple of N.
  template <int N, bool kBackward, bool kWhole> RL_DEVICE Floats<N> read(int k, int n) const {
    const int64_t step = kBackward ? 1 : stride;
    const float* column = data + min(n, width - 1) * (kBackward ? stride : 1);
    if constexpr (kBackward && kWhole) {
      return load<N>(column + min(k, depth - N));
    } else {
      Floats<N> values;
#pragma unroll
      for (int i = 0; i < N; i++) values[i] = column[(kWhole ? min(k, depth - N) + i : min(k + i, depth - 1)) * step];
      return values;
    }
  }
};

// Output columns that come from the same narrow values, which start at column `first_narrow` of them all. Columns that
// no adapter touches have a depth of 0.
struct Span {
  Factor down, up;
  int first_narrow = 0, column = 0, first_block = 0;
};

// An output's columns, dealt to blocks so that none lies in two spans.
struct Spans {
  Span each[2 * Lora::kMaxParts + 1];
  int count, columns, blocks;

  void add(Span span, int block_columns) {
    span.column = columns;
    span.first_block = blocks;
    each[count++] = span;
    columns += span.up.width;
    blocks += ceil_div(span.up.width, block_columns);
  }

  void skip_to(int64_t column, int block_columns) {
    if (columns < column) add({{}, {nullptr, 0, 0, int(column - columns)}}, block_columns);
  }

  RL_DEVICE const Span& of_block(int block) const {
    int index = 0;
    while (index + 1 < count && each[index + 1].first_block <= block) index++;
    return each[index];
  }
};

Spans forward_spans(const Linear& op, int block_columns);

// Some columns of a bf16 matrix.
struct Columns {
  const bf16* data;
  int64_t stride;
  int rows, cols;

  static Columns of(const Tensor& tensor, int64_t first, int64_t count) {
    return {tensor.row<bf16>() + first, tensor.cols, int(tensor.rows), int(count)};
  }

  // Eight neighbours as four pairs, with zeros outside the matrix.
  template <bool kAligned> RL_DEVICE void read(uint32_t (&pairs)[4], int row, int col) const {
    const bf16* from = data + min(row, rows - 1) * stride;
    const auto mask = [&](int i) { return row < rows && col + i < cols ? ~0u : 0u; };
    if constexpr (kAligned) {
      const uint4 vector = *reinterpret_cast<const uint4*>(from + min(col, cols - 8));
      const uint32_t words[4] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
      for (int i = 0; i < 4; i++) pairs[i] = words[i] & mask(0);
    } else {
      const auto bits = [&](int i) { return from[min(col + i, cols - 1)].bits & mask(i); };
#pragma unroll
      for (int i = 0; i < 4; i++) pairs[i] = bits(2 * i) | bits(2 * i + 1) << 16;
    }
  }
};

}  // namespace rl::gpu
