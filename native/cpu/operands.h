// Plain matrices, and how they are rewritten for the micro-kernel.
#pragma once

#include "common/tensor.h"
#include "tile.h"

namespace rl {

struct Range {
  int64_t first, size;
  int64_t end() const { return first + size; }
};

// Some columns of a tensor, read as they stand or transposed. A packed weight is always whole.
struct View {
  View(const Tensor& tensor) : View(tensor, 0, tensor.cols) {}
  View(const Tensor& tensor, int64_t first_col, int64_t cols) : tensor(tensor), first_col(first_col), width(cols) {}

  View transposed() const {
    View result = *this;
    result.is_transposed = !is_transposed;
    return result;
  }

  int64_t rows() const { return is_transposed ? width : tensor.rows; }
  int64_t cols() const { return is_transposed ? tensor.rows : width; }
  // In the tensor's own orientation.
  template <class T> T* at(int64_t row, int64_t col) const { return tensor.row<T>(row) + first_col + col; }

  // Where some of the view's rows and columns lie, if it is not packed.
  Region region(Range rows, Range cols) const {
    if (is_transposed) std::swap(rows, cols);
    const int64_t size = element_bytes(tensor.type), stride = tensor.cols * size;
    const char* start = static_cast<const char*>(tensor.data) + rows.first * stride + (first_col + cols.first) * size;
    if (cols.size == tensor.cols) return {start, 1, rows.size * stride};
    return {start, rows.size, cols.size * size, stride};
  }

  Tensor tensor;
  int64_t first_col, width;
  bool is_transposed = false;
};

// Copies some of a plain view as steps of `stride` words. A step holds one row in fp32 or, with `as_pairs`, two rows
// in bf16, interleaved. `cols` may begin before the view does, and is zeros there. Whole vectors are written, and up
// to `kLanes` steps after the last may be overwritten.
void copy_steps(float* to, int64_t stride, const View& from, Range rows, Range cols, bool as_pairs);

}  // namespace rl
