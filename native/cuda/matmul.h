// Products with a frozen weight, through cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <optional>
#include <tuple>

#include "runtime.h"

namespace rl::gpu {

// A packed weight is row-major, with this many elements from one row to the next.
RL_SHARED int64_t packed_stride(const Tensor& weight) { return round_up(weight.cols, 32); }

// `out = in·Wᵀ`, or `in·W` if `backward` is set. Operands are bf16 and sums fp32. All matrices are row-major, and start
// a whole number of rows past a 16-byte boundary.
struct Product {
  Tensor weight;
  bool backward;
  const bf16* in;
  int64_t in_stride;
  Tensor out;
  // Whether what `out` holds joins the sum.
  bool accumulate = false;
  // Added to each row of a bf16 `out`, before it is rounded.
  const bf16* bias = nullptr;

  int64_t depth() const { return backward ? weight.rows : weight.cols; }

  // All that the choice of an algorithm depends on.
  using Shape = std::tuple<int64_t, int64_t, int64_t, int64_t, DType, bool, const bf16*>;
  Shape shape() const { return {weight.rows, weight.cols, out.rows, in_stride, out.type, backward, bias}; }
  std::string description() const;
};

class Blas {
 public:
  // What NVIDIA advises for Hopper and later.
  static constexpr size_t kWorkspaceBytes = 32 << 20;

  explicit Blas(Memory workspace);

 private:
  friend class Matmul;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  Memory workspace_;
};

// The algorithm for products of one shape.
class Matmul {
 public:
  Matmul(const Blas& blas, const Product& product);
  bool has_algorithm() const { return algorithm_.has_value(); }
  void enqueue(const Product& product, cudaStream_t stream) const;

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  const Blas& blas_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout weight_, in_, out_;
  std::optional<cublasLtMatmulAlgo_t> algorithm_;
};

}  // namespace rl::gpu
