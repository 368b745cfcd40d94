// sample: one pass sums the row's weights span by span, and only the span that holds the draw is read again.
#include "kernels.h"
#include "steer.h"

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

void list_top(const Steering& steering, int64_t t, const SteeredRow& row, const Softmax& softmax) {
  const int count = steering.rules_of(t).top_count;
  if (count == 0) return;
  row.list_likeliest(count);
  std::sort(row.list, row.list + count);
  for (int i = 0; i < count; i++) {
    steering.top_tokens.row<int32_t>(t)[i] = row.list[i].token;
    steering.top_log_probs.row<float>(t)[i] = softmax.log_prob(row.list[i].logit);
  }
}

void steer(const Steering& steering, int64_t t, const SteeredRow& row, float temperature) {
  const Rules& rules = steering.rules_of(t);
  const Shares& shares = steering.shares_of(t);
  for (int i = 0; i < rules.edit_count; i++) {
    Edit& edit = steering.edits_of(t)[i];
    require(edit.is_within(row.size), "a row's steering is out of range");
    edit.apply(row.logits);
    require(row.logits[int32_t(edit.token)] < INFINITY, "the logits are not finite", kNotFinite);
  }
  if (rules.mask >= 0) row.keep_allowed(steering.masks.row<uint32_t>(rules.mask));
  if (temperature == 0) return;
  if (rules.top_k > 0 && rules.top_k < row.size) row.keep_top_k(rules.top_k);
  if (shares.top_p < 1) row.keep_top_p(shares, temperature);
  if (shares.min_p > 0) row.keep_min_p(shares.min_p, temperature);
}

float unedited(const Steering& steering, int64_t t, int64_t token, float logit) {
  for (int i = 0; i < steering.rules_of(t).edit_count; i++)
    if (const Edit& edit = steering.edits_of(t)[i]; int32_t(edit.token) == token) return edit.bias;
  return logit;
}

}  // namespace

void run(Pool& pool, const Sample& op) {
  const Steering& steering = op.steering;
  const int64_t vocab = op.logits.cols, spans = ceil_div(vocab, Softmax::kSpan);
  pool.run(op.logits.rows, 2 * (spans + (steering.rules ? vocab : 0)), [&](int64_t t, float* memory) {
    const RowState state = op.state(t);
    if (*state.position == -1) return;
    const float temperature = *op.temperatures.row<float>(t);
    require(*state.position >= 0, "a position is negative");
    require(*state.count >= 0 && *state.count < op.sampled.cols, "a row has no room for another token");
    require(temperature >= 0 && is_finite(temperature), "the temperature must be 0 or more");
    float* logits = op.logits.row<float>(t);
    double* totals = reinterpret_cast<double*>(memory);
    const auto sum_up = [&] {
      const auto note = [&](int64_t first, double total) { totals[first / Softmax::kSpan] = total; };
      // The first pass over this thread's likely next row only finds its largest logit, and would wait on memory.
      const float* next = op.logits.row<float>(std::min(t + pool.threads(), op.logits.rows - 1));
      const auto fetch = [next](int64_t i, int, Vec) { __builtin_prefetch(next + i, 0, 2); };
      const Softmax softmax(logits, vocab, temperature > 0 ? temperature : 1, note, fetch);
      require(std::isfinite(softmax.total), "the logits are not finite", kNotFinite);
      return softmax;
    };
    const Softmax own = sum_up();
    Softmax softmax = own;
    if (steering.rules) {
      require(steering.is_sound(t), "a row's steering is out of range");
      const SteeredRow row{logits, vocab, reinterpret_cast<Candidate*>(totals + spans)};
      list_top(steering, t, row, own);
      if (steering.changes_logits(t)) {
        steer(steering, t, row, temperature);
        softmax = sum_up();
      }
    }
    const uint32_t* key = op.keys.row<uint32_t>(t);
    const int64_t token = temperature > 0
                              ? draw(softmax, logits, vocab, totals, uniform(key[0], key[1], *state.position))
                              : std::find(logits, logits + vocab, softmax.most) - logits;
    const float logit = steering.rules ? unedited(steering, t, token, logits[token]) : logits[token];
    advance_row(state, int32_t(token), own.log_prob(logit), *op.last_positions.row<int32_t>(t),
                op.stop_tokens.row<int32_t>(), op.stop_tokens.rows);
  });
}

}  // namespace rl
