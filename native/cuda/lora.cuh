// The adapters' share of `linear` and `linearBackward`.
//
// These products are thin and bound by memory, so their operands go from global memory straight to fragments. A sum
// does not care which index stands in which of a fragment's slots, so each lane takes neighbouring elements, and loads
// them as one vector. Past a matrix's edge a load repeats the last element and does not branch, so all of a round's
// loads can be in flight together.
#pragma once

#include "kernel.cuh"

namespace rl::gpu {

// Writes `lora.hidden`, and sets `y` to the adapters' term plus the bias. For a bf16 `y`, only what the bias loses by
// rounding goes there; the rounded bias is returned, for the frozen product to add.
const bf16* add_lora_forward(Plan& plan, const Linear& op);

// Writes `d_hidden = scale·dy·upᵀ [T, R]` fp32, and sets `dx`, if there is one, to `d_hidden·downᵀ`.
void add_lora_backward(Plan& plan, const LinearBackward& op, float* d_hidden);

// The floats of scratch that `add_lora_gradients` needs.
constexpr int64_t kLoraShareFloats = 512 << 10;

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
