// gradNorm of `grad [1, n]`. Sums are fp64, so a finite gradient's squares cannot overflow. Each block adds up a
// strided share, and one block then adds up the shares. The number of blocks depends only on n.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

__global__ void square_shares(const GradNorm op, double* shares) {
  take_turn();
  double sum = 0;
  for_columns<1>(op.grad.cols, [&](int64_t i) {
    const double value = op.grad.row<float>()[i];
    sum += value * value;
  });
  sum = block_reduce<Sum>(sum, shared_memory<double>());
  if (threadIdx.x == 0) shares[blockIdx.y] = sum;
}

__global__ void root_of_shares(const double* shares, int64_t count, float* norm) {
  take_turn();
  double sum = 0;
  for_columns<1>(count, [&](int64_t i) { sum += shares[i]; });
  sum = block_reduce<Sum>(sum, shared_memory<double>());
  if (threadIdx.x == 0) *norm = float(sqrt(sum));
}

}  // namespace

void add_steps(Plan& plan, const GradNorm& op) {
  constexpr int kPerThread = 8;
  Launch launch = over_columns(1, ceil_div(op.grad.cols, kPerThread));
  launch.shared_bytes = kLanes * sizeof(double);
  const int64_t count = launch.grid.y;
  double* shares = plan.scratch<double>(count);
  plan.launch(square_shares, launch, op, shares);
  plan.launch(root_of_shares, {grid_of(1), threads_for(count, 256), launch.shared_bytes}, shares, count,
              op.norm.row<float>());
}

}  // namespace rl::gpu
