// The products of attention, whose keys and values lie in scattered pages.
//
// Each output is one chain of multiply-adds in depth order, so it does not depend on its tile or on the other rows.
// Terms of zero leave it as it is, as long as pairs keep their partners.
#pragma once

#include <type_traits>

#include "simd.h"

namespace rl::attend {

// The type of A, where B is of type S. It is also the best type for B, where B is read many times.
template <class S> using Operand = std::conditional_t<kPairDot, S, float>;

// Consecutive steps along B's depth. In a step, each word of B holds one value of fp32 or two of bf16.
struct Run {
  const uint32_t* b;
  int64_t steps;
};

// One vector of columns: how many words it lies after a run's `b`, and after the start of a row of C.
struct Column {
  int64_t b, c;
};

// Memory to bring into the cache, spread evenly over the steps of some products, so that the bus is never idle. A core
// reads several chunks side by side faster than one, so a step takes a line from each of `kStreams`.
struct Fetcher {
  static constexpr int kStreams = 4, kChunkBytes = 2048, kLine = 1 << 10, kChunk = kChunkBytes / 64 * kLine;
  const char* const* chunks;
  // Along one stream, in parts of a line.
  int64_t at, last, pace;

  RL_INLINE void step() {
    const uint64_t place = std::min(at += pace, last);
    RL_UNROLL for (int i = 0; i < kStreams; i++)
        __builtin_prefetch(chunks[place / kChunk * kStreams + i] + place % kChunk / kLine * 64);
  }
};

// C = A·B, added to C if `accumulate` is set. Strides are in 32-bit words.
struct Product {
  const void* a;
  int64_t rows, a_row, a_step;
  const Run* runs;
  int64_t run_count, b_step;
  const Column* columns;
  int64_t column_count;
  float* c;
  int64_t c_row;
  bool accumulate = false;
  Fetcher* fetcher = nullptr;
};

// A full tile keeps its sums, a step of B and a value of A in registers. With fewer rows there is room for more
// columns.
constexpr int kRows = 6, kVectors = 4, kSums = kRows * kRegisters / 8;

constexpr int tile_width(int64_t rows) { return rows * kVectors <= kSums ? kVectors : kSums / kRows; }

// Where columns of C overlap, the later one stands.
template <class S> void multiply(const Product& product);

// Columns that lie side by side in both B and C.
const Column* adjacent_columns();

}  // namespace rl::attend
