// softCap, and logProbs. For each chunk of rows: logits in fp32, their softmax, and, in the same place, the gradient to
// the logits times −total · temperature, which is the softmax's weights less their total at the target. A second
// product takes that back to the hidden state.
#include "kernels.h"
#include "matmul.h"
#include "softmax.h"

namespace rl {
namespace {

Tensor rows_of(Tensor tensor, int64_t first, int64_t count) {
  tensor.data = static_cast<char*>(tensor.data) + first * tensor.cols * element_bytes(tensor.type);
  tensor.rows = count;
  return tensor;
}

// tanh(x) is 1 − 2 / (1 + exp(2x)).
void cap_row(float* row, int64_t size, float cap) {
  for_exponentials(
      size, [=](int64_t i, int n) { return load(row + i, n) * (2 / cap); },
      [=](int64_t i, int n, Vec power) { store(row + i, cap - 2 * cap / (1.0f + power), n); });
}

// A processor that multiplies pairs of bf16 would round the gradient to the logits anyway, so it is stored that way.
template <class T> void run_chunk(Pool& pool, const LogProbs& op, int64_t first, int64_t count) {
  const int64_t vocab = op.weight.rows;
  const Tensor logits = rows_of(op.logits, 0, count);
  if (op.hidden) matmul(pool, {{logits, rows_of(op.hidden, first, count), View(op.weight).transposed()}});
  float* scales = pool.shared.get(count);
  pool.for_rows(count, vocab, [&](int64_t i) {
    float* row = logits.row<float>(i);
    const float cap = op.cap;
    if (op.hidden && cap > 0) cap_row(row, vocab, cap);
    const int32_t target = *op.targets.row<int32_t>(first + i);
    const float chosen = row[target];
    T* gradient = op.d_hidden ? reinterpret_cast<T*>(row) : nullptr;
    const auto keep = [=](int64_t v, int n, Vec weights) {
      // The next row's first pass only finds its largest logit, and would wait on memory.
      __builtin_prefetch(row + vocab + v, 0, 2);
      if (gradient) store(gradient + v, cap > 0 ? weights * cap_slope(load(row + v, n), cap) : weights, n);
    };
    const Softmax softmax(row, vocab, *op.temperature.row<float>(), [](int64_t, double) {}, keep);
    *op.log_probs.row<float>(first + i) = softmax.log_prob(chosen);
    *op.entropies.row<float>(first + i) = softmax.entropy();
    if (!gradient) return;
    softmax.for_weights(&chosen, 1, [&](int64_t, int, Vec weight) {
      store_as(gradient + target, float(weight[0] - softmax.total) * cap_slope(chosen, cap));
    });
    scales[i] = float(-softmax.coldness / softmax.total);
  });
  if (!op.d_hidden) return;
  const Tensor d_hidden = rows_of(op.d_hidden, first, count);
  const Tensor gradients{logits.data, sizeof(T) == 2 ? DType::bf16 : DType::f32, count, vocab * kPerWord<T>};
  matmul(pool, {{d_hidden, View(gradients, 0, vocab), op.weight}});
  pool.for_rows(count, d_hidden.cols, [&](int64_t i) {
    convert_scaled(d_hidden.row<float>(i), d_hidden.row<float>(i), d_hidden.cols, scales[i]);
  });
}

}  // namespace

void run(Pool& pool, const SoftCap& op) {
  pool.for_rows(op.logits.rows, op.logits.cols,
                [&](int64_t t) { cap_row(op.logits.row<float>(t), op.logits.cols, op.cap); });
}

void run(Pool& pool, const LogProbs& op) {
  const int64_t rows = op.targets.rows, chunks = ceil_div(rows, op.logits.rows);
  const float temperature = *op.temperature.row<float>();
  require(temperature > 0 && is_finite(temperature), "the temperature must be above 0");
  require_indices(op.targets, 0, op.weight.rows, "a target is outside the vocabulary");
  with_type(kPairDot ? op.weight.type : DType::f32, [&](auto type) {
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
      const int64_t first = rows * chunk / chunks;
      run_chunk<decltype(type)>(pool, op, first, rows * (chunk + 1) / chunks - first);
    }
  });
}

}  // namespace rl
