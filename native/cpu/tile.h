// The micro-kernel under the CPU's matrix products.
//
// Each output is one chain of multiply-adds in depth order. So it does not depend on the tile that held it, on how the
// depth was split, or on the other rows.
#pragma once

#include <vector>

#include "simd.h"

namespace rl {

// A full tile keeps its sums, a row of B and a value of A in registers.
constexpr int kTileRows = 6, kTileVectors = kRegisters / 8, kPanelCols = kTileVectors * kLanes;

// Whether a tile can store to a product's output. With fewer registers, the code for that makes its loop spill sums.
constexpr bool kSendsOutput = kPairDot;

// One step of a tile. The operand with fewer values stays in registers, and the other passes through one.
template <int Rows, int Vectors, class A, class B, class Step>
RL_INLINE void add_outer_product(Vec (&sums)[Rows][Vectors], A read_a, B read_b, Step step) {
  if constexpr (Rows < Vectors) {
    decltype(read_a(0)) a[Rows];
    RL_UNROLL for (int r = 0; r < Rows; r++) a[r] = read_a(r);
    RL_UNROLL for (int v = 0; v < Vectors; v++) {
      const auto b = read_b(v);
      RL_UNROLL for (int r = 0; r < Rows; r++) sums[r][v] = step(a[r], b, sums[r][v]);
    }
  } else {
    decltype(read_b(0)) b[Vectors];
    RL_UNROLL for (int v = 0; v < Vectors; v++) b[v] = read_b(v);
    RL_UNROLL for (int r = 0; r < Rows; r++) {
      const auto a = read_a(r);
      RL_UNROLL for (int v = 0; v < Vectors; v++) sums[r][v] = step(a, b[v], sums[r][v]);
    }
  }
}

// How a step along the depth reads B.
enum class Form {
  floats,  // a row of fp32
  halves,  // a row of bf16
  pairs,   // two rows of bf16, interleaved. With `kPairDot` A holds pairs of bf16 too; otherwise A is always fp32
};

// Rows of memory that will be needed soon.
struct Region {
  Region() = default;
  Region(const void* start, int64_t rows, int64_t row_bytes, int64_t stride = 0)
      : start(start), rows(rows), row_bytes(row_bytes), stride(stride), done(0) {}

  // Left unset by default, as regions are made for every panel. `Region{}` is empty.
  const void* start;
  int64_t rows, row_bytes, stride, done;

  int lines() const { return int(rows * ceil_div(row_bytes, 64) - done / 64); }

  // Starts to bring the next `count` lines into the cache, and drops them from the region.
  RL_INLINE void fetch(int count) {
    for (; count > 0 && rows > 0; count--) {
      __builtin_prefetch(static_cast<const char*>(start) + done, 0, 2);
      if ((done += 64) >= row_bytes) start = static_cast<const char*>(start) + stride, rows--, done = 0;
    }
  }
};

// What a block brings into the cache as it runs.
struct Fetches {
  // Fetched a little at each step, where B is bf16. What the steps cannot cover is treated as `soon`.
  Region ahead;
  // Fetched a little before each tile. All at once, it would fill the processor's queue of misses and stall it.
  Region soon[3];
};

// Runs of memory that this thread will read in a later op, which would wait on them. Products of many rows leave the
// bus idle, so each of their tiles fetches one.
struct Errands {
  // More than this would push the first ones out of the caches again.
  static constexpr int64_t kMostBytes = 4 << 20;
  std::vector<const char*> starts;
  int64_t run_bytes = 0;
  size_t done = 0;

  void reset(int64_t bytes) { starts.clear(), run_bytes = bytes, done = 0; }
  void add(const char* start) {
    if (int64_t(starts.size()) * run_bytes < kMostBytes) starts.push_back(start);
  }
};

inline thread_local Errands errands;

// C[rows, vectors · kLanes] = A·B, added to C if `accumulate` is set.
struct Block {
  const float* a;
  int64_t a_row, a_step;  // in 32-bit words
  const void* b = nullptr;
  int64_t b_step = 0;  // in bytes
  int64_t steps = 0;
  float* c = nullptr;
  int64_t c_row = 0;
  bool accumulate = false;
  int64_t rows = 0, vectors = 0;
  const Fetches* fetches = nullptr;
  // If set, the block is one whole panel, and its results go here and not to C. `row` counts values.
  struct {
    void* start;
    int64_t row;
    bool is_bf16;
  } out = {};
  // For `multiply_panels`: the bytes from one panel of B to the next.
  int64_t b_panel = 0;

  // Makes this the block that continues its sums, `a_words` further along A, with nothing more to fetch.
  void advance(const void* next_b, int64_t a_words) {
    b = next_b;
    a += a_words;
    accumulate = true;
    fetches = nullptr;
  }
};

template <Form F> void multiply(const Block& block);

// With one or two rows, reading B takes all the time, and a core reads several runs of memory faster than one.
constexpr int64_t panels_at_once(int64_t rows) { return rows == 1 ? 4 : rows == 2 ? 3 : 1; }

// The same for 2 to `panels_at_once` whole panels of pairs. C's panels follow each other.
void multiply_panels(const Block& block, int64_t panels);

template <class T> constexpr Form kRowsOf = sizeof(T) == 2 ? Form::halves : Form::floats;
template <class T> constexpr Form kPanelsOf = sizeof(T) == 2 ? Form::pairs : Form::floats;

}  // namespace rl
