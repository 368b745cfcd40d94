// cuBLASLt: `D = alpha·op(A)·B + beta·C + bias` on column-major matrices, with the library's rules for shapes, leading
// dimensions, types and alignment.
#include <cublasLt.h>

#include "common/maths.h"
#include "emulator.h"

using namespace emulator;

struct EmulatedBlas {};

struct EmulatedLayout {
  cudaDataType type;
  int64_t rows, cols, leading;

  size_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
  size_t bytes() const { return ((cols - 1) * leading + rows) * element_bytes(); }

  float get(const void* data, int64_t row, int64_t col) const {
    const int64_t i = col * leading + row;
    return type == CUDA_R_32F ? static_cast<const float*>(data)[i] : to_float(static_cast<const rl::bf16*>(data)[i]);
  }

  void set(void* data, int64_t row, int64_t col, float value) const {
    const int64_t i = col * leading + row;
    type == CUDA_R_32F ? rl::store_as(static_cast<float*>(data) + i, value)
                       : rl::store_as(static_cast<rl::bf16*>(data) + i, value);
  }
};

struct EmulatedOperation {
  int32_t transpose_a = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct EmulatedPreference {
  cublasLtMatmulAlgo_t promised{{256, 256, 256, 256}, 0};
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
};

namespace {

constexpr cublasStatus_t kDone = CUBLAS_STATUS_SUCCESS, kInvalid = CUBLAS_STATUS_INVALID_VALUE;

template <class T> cublasStatus_t create(T** handle, const T& value = {}) {
  *handle = new T(value);
  return kDone;
}

template <class T> cublasStatus_t destroy(T* handle) {
  delete handle;
  return kDone;
}

template <class T> cublasStatus_t assign(T& attribute, const void* value, size_t bytes) {
  if (bytes != sizeof attribute) return kInvalid;
  memcpy(&attribute, value, bytes);
  return kDone;
}

// The sums of this many of D's rows stay in registers.
constexpr int64_t kRun = 32;

EMULATOR_HOT void multiply_run(float* to, const float* left, const float* right, int64_t depth) {
  using Eight = float __attribute__((vector_size(32), aligned(4)));
  Eight sums[kRun / 8] = {};
  for (int64_t k = 0; k < depth; k++)
    for (int i = 0; i < kRun / 8; i++) sums[i] += *reinterpret_cast<const Eight*>(left + k * kRun + 8 * i) * right[k];
  memcpy(to, sums, sizeof sums);
}

struct Problem {
  EmulatedOperation operation;
  EmulatedLayout a, b, c, d;

  bool transposed() const { return operation.transpose_a == CUBLAS_OP_T; }
  bool biased() const { return operation.epilogue == CUBLASLT_EPILOGUE_BIAS; }
  // A bias has the type of D.
  EmulatedLayout bias() const { return {d.type, d.rows, 1, d.rows}; }

  cublasStatus_t check() const {
    if ((transposed() ? a.cols : a.rows) != d.rows || (transposed() ? a.rows : a.cols) != b.rows || b.cols != d.cols ||
        c.rows != d.rows || c.cols != d.cols)
      return kInvalid;
    const bool types = a.type == b.type && c.type == d.type && (a.type == CUDA_R_16BF || d.type == CUDA_R_32F);
    return types ? kDone : CUBLAS_STATUS_NOT_SUPPORTED;
  }

  // C is not read if beta is 0.
  void solve(float alpha, const void* a_data, const void* b_data, float beta, const void* c_data, void* d_data) const {
    const int64_t depth = b.rows;
    std::vector<float> left(depth * kRun), right(depth * d.cols);
    for (int64_t n = 0; n < d.cols; n++)
      for (int64_t k = 0; k < depth; k++) right[n * depth + k] = b.get(b_data, k, n);
    for (int64_t first = 0; first < d.rows; first += kRun) {
      const int64_t count = min(kRun, d.rows - first);
      for (int64_t k = 0; k < depth; k++)
        for (int64_t i = 0; i < count; i++)
          left[k * kRun + i] = transposed() ? a.get(a_data, k, first + i) : a.get(a_data, first + i, k);
      for (int64_t n = 0; n < d.cols; n++) {
        float sums[kRun];
        multiply_run(sums, left.data(), &right[n * depth], depth);
        for (int64_t m = first; m < first + count; m++) {
          const float offset = biased() ? bias().get(operation.bias, m, 0) : 0;
          d.set(d_data, m, n, alpha * sums[m - first] + (beta == 0 ? 0 : beta * c.get(c_data, m, n)) + offset);
        }
      }
    }
  }
};

bool holds(const void* data, size_t bytes, size_t alignment) {
  return reinterpret_cast<uintptr_t>(data) % alignment == 0 && is_device_memory(data, bytes);
}

}  // namespace

size_t cublasLtGetVersion() { return CUDART_VERSION; }

const char* cublasLtGetStatusString(cublasStatus_t status) {
  constexpr const char* kMessages[] = {"success", "invalid value", "not supported", "execution failed"};
  return kMessages[status];
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy(operation); }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) { return create(preference); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return destroy(preference); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t leading) {
  if (rows == 0 || cols == 0 || leading < int64_t(rows)) return kInvalid;
  return create(layout, {type, int64_t(rows), int64_t(cols), leading});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t, cudaDataType scale) {
  return scale == CUDA_R_32F ? create(operation) : kInvalid;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation->transpose_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation->epilogue, value, bytes);
  return assign(operation->bias, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name, const void* value,
                                                    size_t bytes) {
  if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(preference->reductions, value, bytes);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return assign(preference->promised.workspace_bytes, value, bytes);
  return assign(preference->promised.alignments[name], value, bytes);
}

// The real library would also accept reductions that round partial sums. Here they find no algorithm.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  if (wanted < 1) return kInvalid;
  results->algo = preference->promised;
  *found = (preference->reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0 && !must_fail("anyAlgorithm");
  const Problem problem{*operation, *a, *b, *c, *d};
  return problem.biased() && must_fail("biasAlgorithm") ? CUBLAS_STATUS_NOT_SUPPORTED : problem.check();
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const Problem problem{*operation, *a_layout, *b_layout, *c_layout, *d_layout};
  if (problem.check() != kDone) return problem.check();
  const uint32_t* alignments = algorithm->alignments;
  const bool placed = holds(a, a_layout->bytes(), alignments[0]) && holds(b, b_layout->bytes(), alignments[1]) &&
                      holds(c, c_layout->bytes(), alignments[2]) && holds(d, d_layout->bytes(), alignments[3]) &&
                      (!problem.biased() || holds(operation->bias, problem.bias().bytes(), 16)) &&
                      workspace_bytes >= algorithm->workspace_bytes && holds(workspace, workspace_bytes, 256);
  if (!placed) return kInvalid;
  // The two scalars are read at the call, so a graph keeps their values.
  const float scale = *static_cast<const float*>(alpha) * (must_spoil("cublasLt") ? 1.03f : 1),
              kept = *static_cast<const float*>(beta);
  const cudaError_t status = enqueue(stream, [=] {
    problem.solve(scale, a, b, kept, c, d);
    return true;
  });
  return status == cudaSuccess ? kDone : CUBLAS_STATUS_EXECUTION_FAILED;
}
