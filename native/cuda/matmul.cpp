// cuBLASLt is column-major, so it sees each of our matrices transposed, and computes outᵀ = W·inᵀ or Wᵀ·inᵀ.
// The algorithm is the heuristic's first, never a timed one. A split sum must be kept in fp32 and added up in a
// second step, so the same card and library give the same bytes on every run.
#include "matmul.h"

#include <numeric>

namespace rl::gpu {
namespace {

void check_blas(cublasStatus_t status, const Product* product = nullptr) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(std::string("cuBLASLt: ") + cublasLtGetStatusString(status) +
              (product ? ", for " + product->description() : ""));
}

// Taken from the stride and not the address, so that the algorithm does not depend on where a tensor lies.
uint32_t row_alignment(DType type, int64_t stride) { return uint32_t(std::gcd(element_bytes(type) * stride, 16)); }

}  // namespace

Blas::Blas(Memory workspace) : workspace_(std::move(workspace)) {
  cublasLtHandle_t handle;
  check_blas(cublasLtCreate(&handle));
  handle_.reset(handle);
}

std::string Product::description() const {
  const auto matrix = [](int64_t rows, int64_t cols) {
    return "[" + std::to_string(rows) + ", " + std::to_string(cols) + "]";
  };
  return matrix(out.rows, depth()) + " times " + matrix(depth(), out.cols) + (bias ? " with a bias" : "") +
         (out.type == DType::bf16 ? ", into bf16" : ", into fp32");
}

Matmul::Matmul(const Blas& blas, const Product& p) : blas_(blas) {
  const auto layout = [&](DType type, int64_t rows, int64_t cols, int64_t stride) {
    cublasLtMatrixLayout_t made;
    check_blas(cublasLtMatrixLayoutCreate(&made, type == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F, cols, rows, stride),
               &p);
    return Layout(made);
  };
  weight_ = layout(DType::bf16, p.weight.rows, p.weight.cols, packed_stride(p.weight));
  in_ = layout(DType::bf16, p.out.rows, p.depth(), p.in_stride);
  out_ = layout(p.out.type, p.out.rows, p.out.cols, p.out.cols);

  cublasLtMatmulDesc_t operation;
  check_blas(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F), &p);
  operation_.reset(operation);
  const auto describe = [&](cublasLtMatmulDescAttributes_t name, auto value) {
    check_blas(cublasLtMatmulDescSetAttribute(operation, name, &value, sizeof value), &p);
  };
  describe(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{p.backward ? CUBLAS_OP_N : CUBLAS_OP_T});
  if (p.bias) {
    describe(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t{CUBLASLT_EPILOGUE_BIAS});
    describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias);
  }

  cublasLtMatmulPreference_t preference;
  check_blas(cublasLtMatmulPreferenceCreate(&preference), &p);
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    check_blas(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value), &p);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{Blas::kWorkspaceBytes});
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, row_alignment(DType::bf16, packed_stride(p.weight)));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, row_alignment(DType::bf16, p.in_stride));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, row_alignment(p.out.type, p.out.cols));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, row_alignment(p.out.type, p.out.cols));

  cublasLtMatmulHeuristicResult_t best;
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(blas.handle_.get(), operation, weight_.get(), in_.get(),
                                                               out_.get(), out_.get(), preference, 1, &best, &found);
  // The library says in either of two ways that it has none.
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return;
  check_blas(status, &p);
  if (found > 0) algorithm_ = best.algo;
}

void Matmul::enqueue(const Product& p, cudaStream_t stream) const {
  const float alpha = 1, beta = p.accumulate ? 1 : 0;
  check_blas(cublasLtMatmul(blas_.handle_.get(), operation_.get(), &alpha, p.weight.data, weight_.get(), p.in,
                            in_.get(), &beta, p.out.data, out_.get(), p.out.data, out_.get(), &*algorithm_,
                            blas_.workspace_.get(), Blas::kWorkspaceBytes, stream),
             &p);
}

}  // namespace rl::gpu
