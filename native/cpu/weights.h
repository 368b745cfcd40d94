// The layout of a frozen weight [N, K]: panels of `kPanelCols` outputs, each read straight through by the micro-kernel.
//
// fp32 is [N / kPanelCols][K][kPanelCols], and bf16 is [N / kPanelCols][K / 2][kPanelCols][2]. Padding is zeros.
#pragma once

#include "common/tensor.h"
#include "tile.h"

namespace rl {

template <class T> T* packed_at(const Tensor& weight, int64_t n, int64_t k) {
  const int64_t panel = n / kPanelCols * kPanelCols * round_up(weight.cols, 32);
  return static_cast<T*>(weight.data) + panel + (k / kPerWord<T> * kPanelCols + n % kPanelCols) * kPerWord<T> +
         k % kPerWord<T>;
}

}  // namespace rl
