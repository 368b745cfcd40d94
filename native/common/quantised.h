// The 8-bit and 4-bit forms of a frozen weight, as both devices compute them. `src/engine/device/ops.ts` defines them.
//
// A level times a bf16 scale is never halfway between two bf16 values, so any rule for ties rounds it the same way.
#pragma once

#include <type_traits>
#include <utility>

#include "maths.h"

namespace rl {

// The values of a row that share a scale.
constexpr int kBlockValues = 64;

// A word holds neighbouring codes of one row, the first in its lowest bits.
template <int Bits> constexpr int kWordCodes = 32 / Bits;

// A block's codes and its bf16 scale.
constexpr int64_t block_bytes(int bits) { return kBlockValues * bits / 8 + 2; }

// NF4 (Dettmers et al. 2023, "QLoRA", appendix E): quantiles of a normal distribution, with an exact zero.
RL_SHARED const float* nf4_levels() {
  static constexpr float levels[16] = {-1.0f,
                                       -0.6961928009986877f,
                                       -0.5250730514526367f,
                                       -0.39491748809814453f,
                                       -0.28444138169288635f,
                                       -0.18477343022823334f,
                                       -0.09105003625154495f,
                                       0.0f,
                                       0.07958029955625534f,
                                       0.16093020141124725f,
                                       0.24611230194568634f,
                                       0.33791524171829224f,
                                       0.44070982933044434f,
                                       0.5626170039176941f,
                                       0.7229568362236023f,
                                       1.0f};
  return levels;
}

// What a block's levels are multiplied by. An 8-bit level is the code itself, from −127 to 127.
template <int Bits, class V> RL_SHARED V level_unit(V scale) { return Bits == 8 ? scale * (1.0f / 127) : scale; }

// How many of the midpoints between NF4's levels lie below `ratio`.
template <class V, size_t... I> RL_SHARED V midpoints_below(V ratio, std::index_sequence<I...>) {
  V count{};
  ((count = ratio > (nf4_levels()[I] + nf4_levels()[I + 1]) / 2 ? V{} + float(I + 1) : count), ...);
  return count;
}

// A float whose lowest `Bits` bits are the code of the nearest level. Dividing last leaves no multiply-add for a
// compiler to fuse, so every device picks the same code.
template <int Bits, class V> RL_SHARED V nearest_code(V value, V scale) {
  // Adding this rounds to a whole number, ties to even.
  constexpr float kWhole = 12582912;
  const V divisor = scale > 0.0f ? scale : V{} + 1.0f;
  if constexpr (Bits == 8) {
    return value * 127.0f / divisor + kWhole;
  } else {
    return midpoints_below(value / divisor, std::make_index_sequence<15>()) + kWhole;
  }
}

// Calls `use` with the bits of a code as a constant.
template <class Use> void with_code_bits(int bits, Use use) {
  if (bits == 8)
    use(std::integral_constant<int, 8>());
  else
    use(std::integral_constant<int, 4>());
}

}  // namespace rl
