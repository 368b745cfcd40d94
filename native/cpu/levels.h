// The vector operations that turn codes into bf16 values.
#pragma once

#include "simd.h"

namespace rl {

// `table[i]` for the lowest four bits `i` of each lane.
RL_INLINE Vec look_up(const float* table, Words indices) {
#if defined(__AVX512BF16__)
  return _mm512_maskz_permutexvar_ps(0xffff, __m512i(indices), load(table));
#elif defined(__AVX2__)
  const auto half = [&](int first) { return _mm256_permutevar8x32_ps(load(table + first), __m256i(indices)); };
  return _mm256_blendv_ps(half(0), half(8), Vec(indices << 28));
#else
  Vec values{};
  RL_UNROLL for (int i = 0; i < kLanes; i++) values[i] = table[indices[i] & 15];
  return values;
#endif
}

// Byte `index` of each word as a signed number, times `kByteFactor`.
#if defined(__AVX2__)
constexpr float kByteFactor = 1 << 24;
RL_INLINE Vec signed_bytes(Words words, int index) {
  // One shuffle moves the byte to the top and clears the others, where shifts would take two steps.
  const Ints order = ((lane_numbers(std::make_index_sequence<kLanes>()) & 3) * 4 + index) << 24 | 0x808080;
#if defined(__AVX512BF16__)
  return __builtin_convertvector(Ints(_mm512_shuffle_epi8(__m512i(words), __m512i(order))), Vec);
#else
  return __builtin_convertvector(Ints(_mm256_shuffle_epi8(__m256i(words), __m256i(order))), Vec);
#endif
}
#else
constexpr float kByteFactor = 1;
RL_INLINE Vec signed_bytes(Words words, int index) {
  return __builtin_convertvector(Ints(words << (24 - 8 * index)) >> 24, Vec);
}
#endif

// Rounds values that are not halfway between two of bf16.
RL_INLINE Vec nearest_bf16(Vec value) { return high_halves(Words(value) + 0x8000); }

// The same for two vectors, with a pair in each word.
RL_INLINE Words nearest_pairs(Vec low, Vec high) {
#if defined(__AVX512BF16__)
  return paired(low, high);
#else
  return Words(nearest_bf16(low)) >> 16 | Words(nearest_bf16(high));
#endif
}

}  // namespace rl
