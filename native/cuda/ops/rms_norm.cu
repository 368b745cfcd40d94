// rmsNorm and rmsNormBackward on `[T, H]`, a block per row. Only `y` and `rounded` are rounded.
// A thread adds up its own columns in order, and `block_reduce` joins the threads. It later reads the same columns
// again, from the cache.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

template <int N> __global__ void rms_norm_forward(const RmsNorm op) {
  const int64_t row = blockIdx.x, cols = op.x.cols;
  float squares = 0;
  for_columns<N>(cols, [&](int64_t column) {
    Floats<N> s = load<N>(op.x.row<float>(row) + column);
    if (op.add) {
      const Floats<N> add = load<N>(op.add.row<bf16>(row) + column);
#pragma unroll
      for (int i = 0; i < N; i++) s[i] += add[i];
      store(op.sum.row<float>(row) + column, s);
    }
#pragma unroll
    for (int i = 0; i < N; i++) squares += s[i] * s[i];
  });
  const float inverse = inverse_rms(block_reduce<Sum>(squares, shared_memory<float>()), cols, op.eps);
  const float* sum = op.add ? op.sum.row<float>(row) : op.x.row<float>(row);
  for_columns<N>(cols, [&](int64_t column) {
    Floats<N> y = load<N>(sum + column);
    const Floats<N> gain = load<N>(op.gain.row<float>() + column);
#pragma unroll
    for (int i = 0; i < N; i++) y[i] = gain[i] * (y[i] * inverse);
    store(op.y.row<bf16>(row) + column, y);
  });
}

template <int N> __global__ void rms_norm_backward(const RmsNormBackward op) {
  const int64_t row = blockIdx.x, cols = op.x.cols;
  const auto load_scaled = [&](int64_t column) {
    Floats<N> scaled = load<N>(op.dy.row<bf16>(row) + column);
    const Floats<N> gain = load<N>(op.gain.row<float>() + column);
#pragma unroll
    for (int i = 0; i < N; i++) scaled[i] *= gain[i];
    return scaled;
  };
  float squares = 0, dot = 0;
  for_columns<N>(cols, [&](int64_t column) {
    const Floats<N> x = load<N>(op.x.row<float>(row) + column), scaled = load_scaled(column);
#pragma unroll
    for (int i = 0; i < N; i++) {
      squares += x[i] * x[i];
      dot += scaled[i] * x[i];
    }
  });
  float* slots = shared_memory<float>();
  const float inverse = inverse_rms(block_reduce<Sum>(squares, slots), cols, op.eps);
  const float mean_dot = block_reduce<Sum>(dot, slots + kLanes) / float(cols);
  for_columns<N>(cols, [&](int64_t column) {
    const Floats<N> x = load<N>(op.x.row<float>(row) + column), scaled = load_scaled(column);
    Floats<N> dx = op.accumulate ? load<N>(op.dx.row<float>(row) + column) : Floats<N>{};
#pragma unroll
    for (int i = 0; i < N; i++) dx[i] += rms_norm_gradient(scaled[i], x[i], inverse, mean_dot);
    store(op.dx.row<float>(row) + column, dx);
    store(op.rounded.row<bf16>(row) + column, dx);
  });
}

Launch norm_launch(const Tensor& x, int width) {
  return {grid_of(x.rows), threads_for(x.cols / width, 512), 2 * kLanes * sizeof(float)};
}

}  // namespace

void add_steps(Plan& plan, const RmsNorm& op) {
  require_bf16(op.y);
  with_width(op.x.cols,
             [&](auto width) { plan.launch(rms_norm_forward<decltype(width)::value>, norm_launch(op.x, width), op); });
}

void add_steps(Plan& plan, const RmsNormBackward& op) {
  require_bf16(op.dy);
  with_width(op.x.cols,
             [&](auto width) { plan.launch(rms_norm_backward<decltype(width)::value>, norm_launch(op.x, width), op); });
}

}  // namespace rl::gpu
