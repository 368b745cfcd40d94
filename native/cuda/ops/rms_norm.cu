// rmsNorm and rmsNormBackward on `[T, H]`, a block per row. Only `y` and `rounded` are rounded.
// A thread adds up its own columns in order, and `block_reduce` joins the threads. It keeps its first columns in
// registers, and later reads any others again, from the cache.
#include "cuda/slices.cuh"

namespace rl::gpu {
namespace {

constexpr int kNormThreads = 512;

// Calls `use(column, values)` for this thread's columns. `first` holds the values of the first, and `read` gives
// others.
template <int N, class Values, class Read, class Use>
RL_DEVICE void for_own_columns(int64_t cols, const Values& first, Read read, Use use) {
  const int64_t start = threadIdx.x * N;
  if (start < cols) use(start, first);
  for (int64_t column = start + blockDim.x * N; column < cols; column += blockDim.x * N) use(column, read(column));
}

template <int N, bool kSliced>
__global__ void __launch_bounds__(kNormThreads, kSliced ? 1 : 2)
    rms_norm_forward(const RmsNorm op, const Slices added) {
  const int64_t row = blockIdx.x, cols = op.x.cols, start = threadIdx.x * N;
  const auto gain_at = [&](int64_t column) { return load<N>(op.gain.row<float>() + column); };
  admit_next_kernel();
  const Floats<N> first_gain = start < cols ? gain_at(start) : Floats<N>{};
  await_earlier_kernels();

  const auto sum_at = [&](int64_t column) {
    Floats<N> s = load<N>(op.x.row<float>(row) + column);
    if (!op.add) return s;
    Floats<N> add[1];
    added.read<kSliced, 12>(add, row, column);
#pragma unroll
    for (int i = 0; i < N; i++) s[i] += add[0][i];
    store(op.sum.row<float>(row) + column, s);
    return s;
  };
  const Floats<N> first = start < cols ? sum_at(start) : Floats<N>{};
  float squares = 0;
  for_own_columns<N>(cols, first, sum_at, [&](int64_t, const Floats<N>& s) {
#pragma unroll
    for (int i = 0; i < N; i++) squares += s[i] * s[i];
  });
  const float inverse = inverse_rms(block_reduce<Sum>(squares, shared_memory<float>()), cols, op.eps);
  const float* sum = op.add ? op.sum.row<float>(row) : op.x.row<float>(row);
  const auto stored_at = [&](int64_t column) { return load<N>(sum + column); };
  for_own_columns<N>(cols, first, stored_at, [&](int64_t column, Floats<N> y) {
    const Floats<N> gain = column == start ? first_gain : gain_at(column);
#pragma unroll
    for (int i = 0; i < N; i++) y[i] = gain[i] * (y[i] * inverse);
    store(op.y.row<bf16>(row) + column, y);
  });
}

template <int N> __global__ void __launch_bounds__(kNormThreads) rms_norm_backward(const RmsNormBackward op) {
  take_turn();
  struct Inputs {
    Floats<N> x, scaled, dx;
  };
  const int64_t row = blockIdx.x, cols = op.x.cols, start = threadIdx.x * N;
  const auto inputs_at = [&](int64_t column) {
    Inputs in{load<N>(op.x.row<float>(row) + column), load<N>(op.dy.row<bf16>(row) + column),
              op.accumulate ? load<N>(op.dx.row<float>(row) + column) : Floats<N>{}};
    const Floats<N> gain = load<N>(op.gain.row<float>() + column);
#pragma unroll
    for (int i = 0; i < N; i++) in.scaled[i] *= gain[i];
    return in;
  };
  const Inputs first = start < cols ? inputs_at(start) : Inputs{};
  float squares = 0, dot = 0;
  for_own_columns<N>(cols, first, inputs_at, [&](int64_t, const Inputs& in) {
#pragma unroll
    for (int i = 0; i < N; i++) {
      squares += in.x[i] * in.x[i];
      dot += in.scaled[i] * in.x[i];
    }
  });
  float* slots = shared_memory<float>();
  const float inverse = inverse_rms(block_reduce<Sum>(squares, slots), cols, op.eps);
  const float mean_dot = block_reduce<Sum>(dot, slots + kLanes) / float(cols);
  for_own_columns<N>(cols, first, inputs_at, [&](int64_t column, Inputs in) {
#pragma unroll
    for (int i = 0; i < N; i++) in.dx[i] += rms_norm_gradient(in.scaled[i], in.x[i], inverse, mean_dot);
    store(op.dx.row<float>(row) + column, in.dx);
    store(op.rounded.row<bf16>(row) + column, in.dx);
  });
}

Launch norm_launch(const Tensor& x, int width) {
  return {grid_of(x.rows), threads_for(x.cols / width, kNormThreads), 2 * kLanes * sizeof(float)};
}

}  // namespace

void add_steps(Plan& plan, const RmsNorm& op, const Slices& added) {
  require_bf16(op.y);
  with_slices(added, op.x.cols, [&](auto width, auto sliced) {
    Launch launch = norm_launch(op.x, width);
    launch.leaves_room = sliced;
    launch.reads_pending = op.gain.pending;
    plan.launch(rms_norm_forward<decltype(width)::value, decltype(sliced)::value>, launch, op, added);
  });
}

void add_steps(Plan& plan, const RmsNorm& op) { add_steps(plan, op, {op.add}); }

void add_steps(Plan& plan, const RmsNormBackward& op) {
  require_bf16(op.dy);
  with_width(op.x.cols,
             [&](auto width) { plan.launch(rms_norm_backward<decltype(width)::value>, norm_launch(op.x, width), op); });
}

}  // namespace rl::gpu
