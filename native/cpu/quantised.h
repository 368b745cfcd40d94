// A quantised weight [N, K] has the panels of weights.h. A panel is a run of blocks, each `kPanelCols` bf16 scales and
// then words of codes as [kBlockValues / kWordCodes][kPanelCols].
#pragma once

#include "common/tensor.h"
#include "tile.h"

namespace rl {

// These take the panel that starts at row `n`, and `depth` columns from `k`. `k` is a multiple of `kCodeRun`, and
// `depth` is rounded up to one.
constexpr int kCodeRun = 8;

// Writes the values in the layout of a bf16 panel.
void expand_panel(void* to, const Tensor& weight, int64_t n, int64_t k, int64_t depth);

// Up to this many rows, expanding in registers is faster than a trip through the cache.
constexpr int kMostDirectRows = kPairDot ? 12 : 4;

// `multiply<Form::pairs>` by those values, with the same result. A must be zeros past the depth.
void multiply_directly(const Block& block, const Tensor& weight, int64_t n, int64_t k, int64_t depth);

// The blocks that hold `rows` rows from `n` and a panel's width of columns from `k`.
Region blocks_at(const Tensor& weight, int64_t n, int64_t rows, int64_t k);

}  // namespace rl
