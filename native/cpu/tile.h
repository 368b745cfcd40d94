// The micro-kernel under every matrix product on the CPU, attention's too.
//
// Each output is one chain of multiply-adds in depth order. So it does not depend on the tile that held it, on how the
// depth was split, or on the other rows.
#pragma once

#include "simd.h"

namespace rl {

// A full tile keeps its sums, a row of B and a value of A in registers.
constexpr int kTileRows = 6, kTileVectors = kRegisters / 8, kPanelCols = kTileVectors * kLanes;

// How a step along the depth reads B.
enum class Form {
  floats,  // a row of fp32
  halves,  // a row of bf16
  pairs,   // two rows of bf16, interleaved. With `kPairDot` A holds pairs of bf16 too; otherwise A is always fp32
};

// C[rows, vectors · kLanes] = A·B, added to C if `accumulate` is set.
struct Block {
  const float* a;
  int64_t a_row, a_step;  // in 32-bit words
  const void* b;
  int64_t b_step;  // in bytes
  int64_t steps;
  float* c;
  int64_t c_row;
  bool accumulate;
  int64_t rows, vectors;
  // With `Form::pairs`: as many bytes as B has are fetched from here into the cache, spread over the whole block.
  const char* ahead = nullptr;
};

template <Form F> void multiply(const Block& block);

template <class T> constexpr Form kRowsOf = sizeof(T) == 2 ? Form::halves : Form::floats;

}  // namespace rl
