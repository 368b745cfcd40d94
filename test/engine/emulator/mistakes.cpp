// Makes mistakes that a GPU would punish, next to their right forms, and prints how each fared, for mistakes.test.js.
#include <cublasLt.h>

#include <cstdio>
#include <thread>

#include "cuda/ptx.cuh"

namespace {

cudaStream_t stream;
void* memory;

void print(const char* name, const char* outcome) { printf("%s: %s\n", name, outcome); }
void print(const char* name, cudaError_t status) { print(name, cudaGetErrorString(status)); }

cudaError_t run(void (*kernel)(int), dim3 grid, int threads, size_t shared_bytes = 0, int argument = 0) {
  const cudaLaunchConfig_t config{grid, dim3(threads), shared_bytes, stream};
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, argument);
  return status == cudaSuccess ? cudaStreamSynchronize(stream) : status;
}

void idle(int) {}

void barrier_below(int threads) {
  if (int(threadIdx.x) < threads) __syncthreads();
}

void shuffle_below(int lanes) {
  if (int(threadIdx.x) < lanes) __shfl_xor_sync(0xffffffff, 1, 1);
}

// Keeps what shared memory holds after waiting for all but `pending` groups.
void copy_zeros(int pending) {
  float* shared = rl::gpu::shared_memory<float>();
  if (threadIdx.x > 0) return;
  shared[0] = 1;
  emulator::copy_async(shared, memory, false);
  emulator::commit_copies();
  emulator::wait_copies(pending);
  *static_cast<float*>(memory) = shared[0];
  emulator::wait_copies(0);
}

const char* copied(int pending) {
  run(copy_zeros, 1, 32, 16, pending);
  return *static_cast<float*>(memory) == 0 ? "arrived" : "garbage";
}

cudaError_t allocate_in_capture(cudaStreamCaptureMode mode, bool on_other_thread) {
  cudaStreamBeginCapture(stream, mode);
  void* data;
  const auto allocate = [&] { cudaMalloc(&data, 16); };
  on_other_thread ? std::thread(allocate).join() : allocate();
  cudaGraph_t graph;
  return cudaStreamEndCapture(stream, &graph);
}

// A [4 × 8] times B [8 × 2], unless the arguments spoil it.
const char* multiply(int32_t transpose, int64_t leading, cudaDataType b_type, int offset) {
  cublasLtMatmulDesc_t operation;
  cublasLtMatrixLayout_t a, b, d;
  cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, sizeof transpose);
  cublasLtMatrixLayoutCreate(&b, b_type, 8, 2, 8);
  cublasLtMatrixLayoutCreate(&d, CUDA_R_32F, 4, 2, 4);
  const cublasLtMatmulAlgo_t algorithm{{16, 16, 16, 16}, 0};
  const float one = 1;
  char* data = static_cast<char*>(memory);
  cublasStatus_t status = cublasLtMatrixLayoutCreate(&a, CUDA_R_16BF, 4, 8, leading);
  if (status == CUBLAS_STATUS_SUCCESS)
    status = cublasLtMatmul(nullptr, operation, &one, data + offset, a, data, b, &one, data + 128, d, data + 128, d,
                            &algorithm, data, 0, stream);
  return cublasLtGetStatusString(status);
}

}  // namespace

int main() {
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(&memory, 256);
  const void* kernel = reinterpret_cast<const void*>(idle);
  print("1024 threads", run(idle, 1, 1024));
  print("1056 threads", run(idle, 1, 1056));
  print("an empty grid", run(idle, 0, 32));
  print("65536 blocks in y", run(idle, dim3(1, 65536), 32));
  print("49 KB without asking", run(idle, 1, 32, 49 << 10));
  print("asking for 100 KB", cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 100 << 10));
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 99 << 10);
  print("99 KB after asking", run(idle, 1, 32, 99 << 10));
  print("a barrier for all", run(barrier_below, 1, 64, 0, 64));
  print("a barrier for some", run(barrier_below, 1, 64, 0, 32));
  print("a shuffle for all", run(shuffle_below, 1, 32, 0, 32));
  print("a shuffle for some", run(shuffle_below, 1, 32, 0, 16));
  print("a copy after its wait", copied(0));
  print("a copy before its wait", copied(1));
  print("allocating beside a local capture", allocate_in_capture(cudaStreamCaptureModeThreadLocal, true));
  print("allocating beside a global capture", allocate_in_capture(cudaStreamCaptureModeGlobal, true));
  print("allocating in a capture", allocate_in_capture(cudaStreamCaptureModeThreadLocal, false));
  print("a product", multiply(CUBLAS_OP_N, 4, CUDA_R_16BF, 0));
  print("a wrong transpose", multiply(CUBLAS_OP_T, 4, CUDA_R_16BF, 0));
  print("a short leading dimension", multiply(CUBLAS_OP_N, 3, CUDA_R_16BF, 0));
  print("a matrix past its buffer", multiply(CUBLAS_OP_N, 64, CUDA_R_16BF, 0));
  print("mixed operand types", multiply(CUBLAS_OP_N, 4, CUDA_R_32F, 0));
  print("a misaligned matrix", multiply(CUBLAS_OP_N, 4, CUDA_R_16BF, 2));
}
