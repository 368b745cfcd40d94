// Vectors of fp32, as wide as the target allows. The few intrinsics of the CPU back end are all here.
#pragma once

#include <algorithm>
#include <utility>

#include "common/maths.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define RL_INLINE inline __attribute__((always_inline))
#define RL_UNROLL _Pragma("GCC unroll 16")

namespace rl {

// With `kPairDot`, one instruction multiplies pairs of bf16 values and adds both products to an fp32 lane.
#if defined(__AVX512BF16__) || defined(RL_EMULATE_AVX512)
constexpr int kLanes = 16, kRegisters = 32;
constexpr bool kPairDot = true;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRegisters = 16;
constexpr bool kPairDot = false;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRegisters = 32;
constexpr bool kPairDot = false;
#else
constexpr int kLanes = 4, kRegisters = 16;
constexpr bool kPairDot = false;
#endif

using Vec = float __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Halves = uint16_t __attribute__((vector_size(2 * kLanes)));

template <class T> constexpr int kPerWord = 4 / sizeof(T);

template <class V> RL_INLINE V load_bits(const void* from) {
  V result;
  memcpy(&result, from, sizeof result);
  return result;
}

template <class V> RL_INLINE void store_bits(void* to, V value) { memcpy(to, &value, sizeof value); }

// Leaves the line out of the caches, where the target can. `to` is aligned to a vector.
RL_INLINE void store_past_caches(void* to, Words value) {
#if defined(__AVX512BF16__)
  _mm512_stream_si512(static_cast<__m512i*>(to), __m512i(value));
#elif defined(__AVX2__)
  _mm256_stream_si256(static_cast<__m256i*>(to), __m256i(value));
#else
  store_bits(to, value);
#endif
}

// Other threads may read such stores only after this.
RL_INLINE void finish_stores_past_caches() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

RL_INLINE Vec splat(float value) { return value - Vec{}; }

// The two bf16 values in each word.
RL_INLINE Vec low_halves(Words pairs) { return Vec(pairs << 16); }
RL_INLINE Vec high_halves(Words pairs) { return Vec(pairs & 0xffff0000u); }

#if defined(__AVX512BF16__)
RL_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
RL_INLINE Vec pair_dot(Words a, Words b, Vec c) { return _mm512_dpbf16_ps(c, __m512bh(a), __m512bh(b)); }
RL_INLINE Words widen(Halves v) { return Words(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(v))); }
#else
#if defined(__AVX2__)
RL_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
RL_INLINE Words widen(Halves v) { return Words(_mm256_cvtepu16_epi32(__m128i(v))); }
#else
#if defined(__aarch64__) && !defined(RL_EMULATE_AVX512)
RL_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
#else
RL_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return a * b + c; }
#endif
RL_INLINE Words widen(Halves v) { return __builtin_convertvector(v, Words); }
#endif
RL_INLINE Vec pair_dot(Words a, Words b, Vec c) {
  return mul_add(low_halves(a), low_halves(b), mul_add(high_halves(a), high_halves(b), c));
}
#endif

// NaN stays NaN.
RL_INLINE Vec at_most(Vec value, float limit) {
#if defined(__AVX512BF16__)
  return _mm512_maskz_min_ps(0xffff, splat(limit), value);
#elif defined(__AVX2__)
  return _mm256_min_ps(splat(limit), value);
#else
  return value > limit ? splat(limit) : value;
#endif
}

// `mul_add`, in `c`'s own register. Where a loop needs every register, the compiler's choice of another spills a sum.
RL_INLINE Vec mul_add_in_place(Vec a, Vec b, Vec c) {
#ifdef __AVX2__
  asm("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;
#else
  return mul_add(a, b, c);
#endif
}

RL_INLINE Vec load(const float* from) { return load_bits<Vec>(from); }
RL_INLINE Vec load(const bf16* from) { return low_halves(widen(load_bits<Halves>(from))); }
RL_INLINE void store(float* to, Vec value) { store_bits(to, value); }

// Rounds as the scalar `store_as` does.
RL_INLINE void store(bf16* to, Vec value) {
#ifdef __AVX512BF16__
  store_bits(to, _mm512_cvtneps_pbh(value));
#else
  const Words bits = Words(value);
  const Words rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  store_bits(to, __builtin_convertvector(value != value ? Words{} + 0x7fc0 : rounded, Halves));
#endif
}

// The same for the first `count` lanes. The others read as zeros.
template <class T> RL_INLINE Vec load(const T* from, int count) {
  if (count == kLanes) return load(from);
#ifdef __AVX512BF16__
  const __mmask16 mask = __mmask16((1 << count) - 1);
  if constexpr (sizeof(T) == 2) return low_halves(widen(Halves(_mm256_maskz_loadu_epi16(mask, from))));
  return _mm512_maskz_loadu_ps(mask, from);
#else
  T part[kLanes] = {};
  memcpy(part, from, count * sizeof(T));
  return load(part);
#endif
}

template <class T> RL_INLINE void store(T* to, Vec value, int count) {
  if (count == kLanes) return store(to, value);
#ifdef __AVX512BF16__
  const __mmask16 mask = __mmask16((1 << count) - 1);
  if constexpr (sizeof(T) == 2) return _mm256_mask_storeu_epi16(to, mask, __m256i(_mm512_cvtneps_pbh(value)));
  _mm512_mask_storeu_ps(to, mask, value);
#else
  T part[kLanes];
  store(part, value);
  memcpy(to, part, count * sizeof(T));
#endif
}

// Calls `body(index, count)` over `size` values. In the main loop `count` is a constant, so its checks compile away.
template <class Body> RL_INLINE __attribute__((flatten)) void for_lanes(int64_t size, Body body) {
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) body(i, kLanes);
  if (i < size) body(i, int(size - i) & (kLanes - 1));
}

template <size_t... I> RL_INLINE Ints lane_numbers(std::index_sequence<I...>) { return Ints{I...}; }

// Rounds as `store` does, with a lane of each vector in a word.
RL_INLINE Words paired(Vec low, Vec high) {
#ifdef __AVX512BF16__
  const Words order = Words(lane_numbers(std::make_index_sequence<kLanes>())) * 0x10001 + (kLanes << 16);
  return Words(_mm512_permutexvar_epi16(__m512i(order), __m512i(_mm512_cvtne2ps_pbh(high, low))));
#else
  Halves halves[2];
  store(reinterpret_cast<bf16*>(halves), low);
  store(reinterpret_cast<bf16*>(halves + 1), high);
  return widen(halves[0]) | widen(halves[1]) << 16;
#endif
}

// `value` in the first `count` lanes, and `other` in the rest.
RL_INLINE Vec first_lanes(Vec value, int count, float other = 0) {
  return count == kLanes ? value : lane_numbers(std::make_index_sequence<kLanes>()) < count ? value : splat(other);
}

// Lanes are added in a fixed tree.
RL_INLINE float sum_lanes(Vec v) {
  float lanes[kLanes];
  store(lanes, v);
#pragma GCC unroll 4
  for (int half = kLanes / 2; half > 0; half /= 2)
#pragma GCC unroll 8
    for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
  return lanes[0];
}

// The largest of `size` values, passing over NaN.
inline float largest(const float* values, int64_t size) {
  // Two running maxima, so that a step need not wait for the one before.
  Vec most = splat(-INFINITY), other = most;
  for_lanes(size, [&](int64_t i, int n) {
    const Vec v = first_lanes(load(values + i, n), n, -INFINITY);
    most = std::exchange(other, v > most ? v : most);
  });
  most = other > most ? other : most;
  float result = most[0];
  for (int i = 1; i < kLanes; i++) result = std::max(result, most[i]);
  return result;
}

template <class To, class From> inline void convert(To* to, const From* from, int64_t size) {
  int64_t done = 0;
  for (; done + 4 * kLanes <= size; done += 4 * kLanes)
    RL_UNROLL for (int64_t i = 0; i < 4 * kLanes; i += kLanes) store(to + done + i, load(from + done + i));
  for_lanes(size - done, [=](int64_t i, int n) { store(to + done + i, load(from + done + i, n), n); });
}

template <class T> inline void convert(T* to, const T* from, int64_t size) { memcpy(to, from, size * sizeof(T)); }

template <class To, class From> inline void convert_scaled(To* to, const From* from, int64_t size, float scale) {
  for_lanes(size, [=](int64_t i, int n) { store(to + i, load(from + i, n) * scale, n); });
}

#ifdef __clang__
#define RL_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define RL_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, decltype(a){__VA_ARGS__})
#endif

// Transposes a square of cells of `Cell` words, by swapping its off-diagonal blocks at every block size.
template <int Cell, int Block = kLanes / 2, int Smallest = Cell, size_t... I>
RL_INLINE void transpose(Words (&rows)[kLanes / Cell], std::index_sequence<I...> lanes) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes / Cell; i++) {
    if (i & Block / Cell) continue;
    const Words a = rows[i], b = rows[i | Block / Cell];
    rows[i] = RL_SHUFFLE(a, b, (I & Block ? kLanes + I - Block : I)...);
    rows[i | Block / Cell] = RL_SHUFFLE(a, b, (I & Block ? kLanes + I : I + Block)...);
  }
  if constexpr (Block > Smallest) transpose<Cell, Block / 2, Smallest>(rows, lanes);
}

// Transposes each run of four bf16 values as a 2 × 2 matrix.
template <size_t... I> RL_INLINE Words transpose_fours(Words words, std::index_sequence<I...>) {
  using AllHalves = uint16_t __attribute__((vector_size(sizeof(Words))));
  const AllHalves halves = AllHalves(words);
  return Words(RL_SHUFFLE(halves, halves, ((I & ~3) | (I & 1) << 1 | (I & 2) >> 1)...));
}

#ifdef __AVX512BF16__
// `transpose_square<2>` in half the shuffles: loads swap the largest blocks, and one shuffle does the last two steps.
template <size_t... I>
RL_INLINE void transpose_pairs(uint32_t* to, int64_t to_stride, const uint32_t* from, int64_t from_stride,
                               std::index_sequence<I...>) {
  using AllHalves = uint16_t __attribute__((vector_size(sizeof(Words))));
  Words rows[8];
  RL_UNROLL for (int i = 0; i < 8; i++) {
    const uint32_t* half = from + i % 4 * from_stride + i / 4 * 8;
    rows[i] = Words(_mm512_mask_broadcast_i64x4(_mm512_castsi256_si512(load_bits<__m256i>(half)), 0xf0,
                                                load_bits<__m256i>(half + 4 * from_stride)));
  }
  transpose<2, 4, 4>(rows, std::make_index_sequence<kLanes>());
  RL_UNROLL for (int i = 0; i < 8; i += 2) {
    const AllHalves a = AllHalves(rows[i]), b = AllHalves(rows[i + 1]);
    store_bits(to + i * to_stride, RL_SHUFFLE(a, b, ((I & ~7) | (I & 1) << 1 | (I & 2) >> 1 | (I & 4) << 3)...));
    store_bits(to + (i + 1) * to_stride,
               RL_SHUFFLE(a, b, ((I & ~7) | 4 | (I & 1) << 1 | (I & 2) >> 1 | (I & 4) << 3)...));
  }
}
#endif

// Copies a square of `kLanes` values a side, transposed. Strides are in words. With two values `PerWord`, a word
// holds one column of two rows, both before and after.
template <int PerWord = 1>
RL_INLINE void transpose_square(void* to, int64_t to_stride, const void* from, int64_t from_stride) {
#ifdef __AVX512BF16__
  if constexpr (PerWord == 2)
    return transpose_pairs(static_cast<uint32_t*>(to), to_stride, static_cast<const uint32_t*>(from), from_stride,
                           std::make_index_sequence<2 * kLanes>());
#endif
  Words rows[kLanes / PerWord];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes / PerWord; i++)
    rows[i] = load_bits<Words>(static_cast<const uint32_t*>(from) + i * from_stride);
  transpose<PerWord>(rows, std::make_index_sequence<kLanes>());
#pragma GCC unroll 16
  for (int i = 0; i < kLanes / PerWord; i++)
    store_bits(static_cast<uint32_t*>(to) + i * to_stride,
               PerWord == 2 ? transpose_fours(rows[i], std::make_index_sequence<2 * kLanes>()) : rows[i]);
}

}  // namespace rl
