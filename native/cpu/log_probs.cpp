// softCap, and logProbs. For each chunk of rows: logits in fp32, their softmax, and, in the same place, the gradient to
// the logits, (one-hot − p) / temperature, which a second product takes back to the hidden state.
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

}  // namespace

void run(Pool& pool, const SoftCap& op) {
  pool.for_rows(op.logits.rows, op.logits.cols,
                [&](int64_t t) { cap_row(op.logits.row<float>(t), op.logits.cols, op.cap); });
}

void run(Pool& pool, const LogProbs& op) {
  const int64_t vocab = op.weight.rows, rows = op.targets.rows, chunks = ceil_div(rows, op.logits.rows);
  const float temperature = *op.temperature.row<float>();
  require(temperature > 0 && is_finite(temperature), "the temperature must be above 0");
  require_indices(op.targets, 0, vocab, "a target is outside the vocabulary");
  for (int64_t chunk = 0; chunk < chunks; chunk++) {
    const int64_t first = rows * chunk / chunks, count = rows * (chunk + 1) / chunks - first;
    const Tensor logits = rows_of(op.logits, 0, count);
    if (op.hidden) matmul(pool, {{logits, {{rows_of(op.hidden, first, count), View(op.weight).transposed()}}}});
    pool.for_rows(count, vocab, [&](int64_t i) {
      float* row = logits.row<float>(i);
      if (op.hidden && op.cap > 0) cap_row(row, vocab, op.cap);
      const int32_t target = *op.targets.row<int32_t>(first + i);
      const Softmax softmax(row, vocab, temperature, [](int64_t, double) {});
      *op.log_probs.row<float>(first + i) = softmax.log_prob(row[target]);
      *op.entropies.row<float>(first + i) = softmax.entropy();
      if (!op.d_hidden) return;
      const float scale = float(-softmax.coldness / softmax.total);
      const float cap = op.cap, hit = softmax.coldness * cap_slope(row[target], cap);
      softmax.for_weights(row, vocab, [=](int64_t v, int n, Vec weights) {
        store(row + v, cap > 0 ? weights * scale * cap_slope(load(row + v, n), cap) : weights * scale, n);
      });
      row[target] += hit;
    });
    if (op.d_hidden) matmul(pool, {{rows_of(op.d_hidden, first, count), {{logits, op.weight}}}});
  }
}

}  // namespace rl
