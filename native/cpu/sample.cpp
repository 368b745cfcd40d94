// sample: one pass sums the row's weights span by span, and only the span that holds the draw is read again.
#include "kernels.h"
#include "softmax.h"

namespace rl {
namespace {

// `totals` has the cumulative weight at the end of each span.
int64_t draw(const Softmax& softmax, const float* logits, int64_t size, const double* totals, double fraction) {
  const double goal = fraction * softmax.total;
  const int64_t span = std::upper_bound(totals, totals + ceil_div(size, Softmax::kSpan) - 1, goal) - totals;
  const int64_t first = span * Softmax::kSpan, count = std::min(Softmax::kSpan, size - first);
  float weights[Softmax::kSpan];
  softmax.for_weights(logits + first, count, [&](int64_t i, int, Vec values) { store(weights + i, values); });
  double total = span > 0 ? totals[span - 1] : 0;
  // Rounding may leave this sum just short of the span's. The last token that has any weight then stands.
  int64_t chosen = 0;
  for (int64_t i = 0; i < count && total <= goal; i++) {
    if (weights[i] > 0) chosen = i;
    total += weights[i];
  }
  return first + chosen;
}

}  // namespace

void run(Pool& pool, const Sample& op) {
  const int64_t vocab = op.logits.cols;
  pool.run(op.logits.rows, 2 * ceil_div(vocab, Softmax::kSpan), [&](int64_t t, float* memory) {
    const RowState state = op.state(t);
    if (*state.position == -1) return;
    const float temperature = *op.temperatures.row<float>(t);
    require(*state.position >= 0, "a position is negative");
    require(*state.count >= 0 && *state.count < op.sampled.cols, "a row has no room for another token");
    require(temperature >= 0 && is_finite(temperature), "the temperature must be 0 or more");
    const float* logits = op.logits.row<float>(t);
    double* totals = reinterpret_cast<double*>(memory);
    const Softmax softmax(logits, vocab, temperature > 0 ? temperature : 1,
                          [&](int64_t first, double total) { totals[first / Softmax::kSpan] = total; });
    require(std::isfinite(softmax.total), "the logits are not finite", kNotFinite);
    const uint32_t* key = op.keys.row<uint32_t>(t);
    const int64_t token = temperature > 0
                              ? draw(softmax, logits, vocab, totals, uniform(key[0], key[1], *state.position))
                              : std::find(logits, logits + vocab, softmax.most) - logits;
    advance_row(state, int32_t(token), softmax.log_prob(logits[token]), *op.last_positions.row<int32_t>(t),
                op.stop_tokens.row<int32_t>(), op.stop_tokens.rows);
  });
}

}  // namespace rl
