// How keys and values lie for attention's products, in the KV cache and in a thread's own copies.
//
// Keys are in strips of `kLanes` positions, each [dim in words][kLanes]. Values are rows of `dim` words. In bf16 a row
// holds two positions, the even one in the low halves, so that a position has the same partner wherever it is stored.
#pragma once

#include "attend_tile.h"
#include "common/ops.h"

namespace rl::attend {

// Positions `first…end` of one key head. If `first` is odd, it shares the first row of values with the last position.
template <class S> struct Page {
  uint32_t *keys, *values;
  int64_t first, end, dim;

  int64_t strip_words() const { return dim / kPerWord<S> * kLanes; }
  uint32_t* strip(int64_t position) const { return keys + uint64_t(position - first) / kLanes * strip_words(); }
  uint32_t* value_row(int64_t position) const {
    const uint64_t slot = position - (first & -kPerWord<S>);
    return values + (first % 2 ? slot % kPageTokens : slot) / kPerWord<S> * dim;
  }

  // The memory that holds the keys, and the values, of positions `from…to`.
  std::pair<uint32_t*, uint32_t*> key_words(int64_t from, int64_t to) const {
    return {strip(from), strip(to - 1) + strip_words()};
  }
  std::pair<uint32_t*, uint32_t*> value_words(int64_t from, int64_t to) const {
    const auto row = [&](int64_t position) { return values + (position - first) / kPerWord<S> * dim; };
    return {row(from), std::min(row(to - 1 + first % kPerWord<S>), row(first + kPageTokens - 1)) + dim};
  }

  void put(int64_t position, const S* key, const S* value) const {
    uint32_t *column = strip(position) + (position - first) % kLanes, *row = value_row(position);
    for (int64_t d = 0; d < dim; d += kPerWord<S>, column += kLanes) *column = load_bits<uint32_t>(key + d);
    for (int64_t d = 0; d < dim; d += kLanes) {
      const Words bits = Words(load(value + d)), old = load_bits<Words>(row + d);
      store_bits(row + d, sizeof(S) == 4 ? bits
                          : position % 2 ? (old & 0xffff) | bits
                                         : (old & 0xffff0000) | bits >> 16);
    }
  }
};

// Stands in for the rows past the end of a strip or a pair.
template <class T> inline constexpr T kZeroRow[Heads::kMaxDim] = {};

// Copies `count` rows into strips.
template <class S, class T> void copy_as_strips(uint32_t* to, const T* const* rows, int64_t count, int64_t dim) {
  constexpr int kStep = kLanes * kPerWord<S>;
  for (int64_t first = 0; first < count; first += kLanes) {
    const T* from[kLanes];
    for (int i = 0; i < kLanes; i++) from[i] = first + i < count ? rows[first + i] : kZeroRow<T>;
    for (int64_t d = 0; d < dim; d += kStep) {
      const bool is_whole = d + kStep <= dim;
      Words square[kLanes];
      RL_UNROLL for (int i = 0; i < kLanes; i++) {
        if constexpr (sizeof(S) == 4)
          square[i] = Words(load(from[i] + d));
        else if (is_whole)
          square[i] = load_bits<Words>(from[i] + d);
        else
          square[i] = Words{}, memcpy(&square[i], from[i] + d, sizeof(Words) / 2);
      }
      transpose<1>(square, std::make_index_sequence<kLanes>());
      RL_UNROLL for (int i = 0; i < kLanes; i++) {
        if (is_whole || i < kLanes / 2) store_bits(to, square[i]), to += kLanes;
      }
    }
  }
}

// Copies `count` rows as values are kept.
template <class S, class T> void copy_as_values(uint32_t* to, const T* const* rows, int64_t count, int64_t dim) {
  for (int64_t i = 0; i < count; i += kPerWord<S>, to += dim) {
    const T *even = rows[i], *odd = i + 1 < count ? rows[i + 1] : kZeroRow<T>;
    for (int64_t d = 0; d < dim; d += kLanes) {
      const Words bits = Words(load(even + d));
      store_bits(to + d, sizeof(S) == 4 ? bits : bits >> 16 | Words(load(odd + d)));
    }
  }
}

}  // namespace rl::attend
