// A threaded matrix product over frozen weights and small fp32 matrices.
#pragma once

#include <vector>

#include "common/tensor.h"
#include "pool.h"

namespace rl {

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

  Tensor tensor;
  int64_t first_col, width;
  bool is_transposed = false;
};

// `a·b`, added to the output from `column` on. Where `b` is a packed weight, `a` is not transposed. After a product's
// first term, `a` is fp32 and not transposed, and `b` is plain.
struct Term {
  View a, b;
  int64_t column = 0;
};

// `out = scale · (the terms, in order) + bias`, summed in fp32 and rounded once. The first term covers all of `out`.
// With `accumulate`, `out` is fp32 and the result is added to it; only then may it be transposed.
struct Product {
  View out;
  std::vector<Term> terms;
  float scale = 1;
  bool accumulate = false;
  const float* bias = nullptr;
};

// Runs products that do not depend on each other.
void matmul(Pool& pool, const std::vector<Product>& products);

}  // namespace rl
