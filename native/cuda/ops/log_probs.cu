// logProbs on `hidden [n, H]` and `weight [V, H]`, C rows at a time: cuBLASLt writes fp32 logits, a block per row
// reduces them, and a second product gives `dHidden`.
//
// A thread sums its columns in order against a running maximum, and `block_reduce` joins the threads. The gradient to
// the logits, `(onehot − p) / temperature`, is rounded to bf16 and written over the first half of the row's logits.
// The subtraction comes before the rounding, so a confident token keeps its small gradient.
#include "cuda/softmax.cuh"

namespace rl::gpu {
namespace {

// Few blocks share a multiprocessor, so each thread keeps several loads in flight.
constexpr int kLogitThreads = 512, kLoads = 4;

// Goes through a row in rounds. Calls `use(column, logits)` for this thread's share of each, after `loaded()`.
template <int N, class Loaded, class Use>
RL_DEVICE void for_logits(const float* logits, int64_t cols, Loaded loaded, Use use) {
  const int step = blockDim.x * N;
  for (int64_t first = 0; first < cols; first += kLoads * step) {
    const int64_t mine = first + threadIdx.x * N;
    Floats<N> values[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; i++) values[i] = load<N>(logits + min(mine + i * step, cols - N));
    loaded();
#pragma unroll
    for (int i = 0; i < kLoads; i++)
      if (mine + i * step < cols) use(mine + i * step, values[i]);
  }
}

template <int N>
RL_DEVICE void write_logit_gradient(float* logits, int64_t cols, const SoftmaxSums& sums, int32_t target,
                                    float temperature, float cap) {
  const float inverse_mass = 1 / sums.mass, inverse_temperature = 1 / temperature;
  // The stores land on logits that other threads read in the same round or an earlier one.
  const auto await_loads = [] { __syncthreads(); };
  for_logits<N>(logits, cols, await_loads, [&](int64_t column, Floats<N> values) {
    const int hit = target - int(column);
#pragma unroll
    for (int i = 0; i < N; i++)
      values[i] = (float(i == hit) - fast_exp2(sums.power(values[i])) * inverse_mass) * inverse_temperature *
                  (cap > 0 ? cap_slope(values[i], cap) : 1);
    store(reinterpret_cast<bf16*>(logits) + column, values);
  });
}

template <int N>
__global__ void __launch_bounds__(kLogitThreads, 2)
    reduce_logits(const LogProbs op, int64_t first_row, Fault bad_target, Fault bad_temperature) {
  take_turn();
  const int64_t row = first_row + blockIdx.x, cols = op.logits.cols;
  const int32_t target = *op.targets.row<int32_t>(row);
  const float temperature = *op.temperature.row<float>();
  if (!(temperature > 0 && is_finite(temperature))) return report(bad_temperature);
  if (target < 0 || target >= cols) return report(bad_target);

  float *logits = op.logits.row<float>(blockIdx.x), *slots = shared_memory<float>();
  SoftmaxSums sums(temperature);
  for_logits<N>(logits, cols, [] {}, [&](int64_t, const Floats<N>& values) { sums.add(values); });
  sums.raise_top(block_reduce<Max>(sums.top, slots));
  sums.mass = block_reduce<Sum>(sums.mass, slots + kLanes);
  sums.moment = block_reduce<Sum>(sums.moment, slots + 2 * kLanes);
  if (threadIdx.x == 0) {
    *op.log_probs.row<float>(row) = sums.log_prob(logits[target]);
    *op.entropies.row<float>(row) = sums.entropy();
  }
  if (op.d_hidden) write_logit_gradient<N>(logits, cols, sums, target, temperature, op.cap);
}

// tanh(x) is 1 − 2 / (1 + exp(2x)).
template <int N> __global__ void cap_logits(const SoftCap op) {
  take_turn();
  float* logits = op.logits.row<float>(blockIdx.x);
  for_columns<N>(op.logits.cols, [&](int64_t column) {
    Floats<N> values = load<N>(logits + column);
#pragma unroll
    for (int i = 0; i < N; i++) values[i] = op.cap - 2 * op.cap / (1 + fast_exp2(values[i] * (2 * kLog2E / op.cap)));
    store(logits + column, values);
  });
}

}  // namespace

void add_steps(Plan& plan, const SoftCap& op) {
  with_width(op.logits.cols, [&](auto width) {
    plan.launch(cap_logits<decltype(width)::value>, over_columns(op.logits.rows, op.logits.cols / width), op);
  });
}

void add_steps(Plan& plan, const LogProbs& op) {
  require_bf16(op.weight);
  const Fault bad_target = plan.fault("a target is out of range");
  const Fault bad_temperature = plan.fault("the temperature must be finite and above 0");
  const int64_t cols = op.logits.cols;
  for (int64_t first = 0; first < op.targets.rows; first += op.logits.rows) {
    const int64_t rows = std::min(op.logits.rows, op.targets.rows - first);
    if (op.hidden)
      plan.multiply({op.weight, false, op.hidden.row<bf16>(first), op.hidden.cols, rows_of(op.logits, 0, rows)});
    if (op.hidden && op.cap > 0) add_steps(plan, SoftCap{rows_of(op.logits, 0, rows), op.cap});
    with_width(cols, [&](auto width) {
      const Launch launch{grid_of(rows), threads_for(cols / width, kLogitThreads), 3 * kLanes * sizeof(float)};
      plan.launch(reduce_logits<decltype(width)::value>, launch, op, first, bad_target, bad_temperature);
    });
    if (op.d_hidden)
      plan.multiply({op.weight, true, op.logits.row<bf16>(), 2 * cols, rows_of(op.d_hidden, first, rows)});
  }
}

}  // namespace rl::gpu
