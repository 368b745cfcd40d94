// Causal attention of a few queries to one key head, shared by the flat and the paged op.
//
// Everything is fp32, and the output is rounded once. Sums follow the keys' positions, wherever the keys are stored,
// so decoding gives the same bytes as the training pass.
#pragma once

#include "common/ops.h"
#include "exp.h"
#include "tile.h"

namespace rl {

// Up to `kPageTokens` consecutive positions: `columns` is [dim][kPageTokens], and `rows` is [count][dim]. Where the
// rows go on past the page, `run` counts them.
template <class T> struct KeyPage {
  const T *columns, *rows;
  int64_t first, count, run = count;
};

// The queries of `tokens` consecutive tokens that share a key head: a row for each token and head.
struct Queries {
  // About as many rows as keep their scores in the cache.
  static int64_t most_tokens(const Heads& heads) { return ceil_div(48, heads.group()); }
  static int64_t most_rows(const Heads& heads) { return most_tokens(heads) * heads.group(); }
  // A page of scores may be written from any position on.
  static int64_t score_stride(int64_t keys) { return round_up(keys, 32) + kPageTokens + 16; }
  static int64_t floats(const Heads& heads, int64_t keys) {
    return most_rows(heads) * (2 * heads.dim + score_stride(keys) + 16);
  }

  const Attending& op;
  int kv_head;
  int64_t first_token, tokens, first_position;
  const Heads& heads = op.heads;

  int64_t rows() const { return tokens * heads.group(); }
  int64_t keys() const { return first_position + tokens; }
  int64_t token(int64_t row) const { return first_token + row / heads.group(); }
  int64_t head(int64_t row) const { return kv_head * heads.group() + row % heads.group(); }
  int64_t visible_keys(int64_t row) const { return first_position + row / heads.group() + 1; }
  int64_t first_key(int64_t row = 0) const { return op.first_seen(visible_keys(row) - 1); }
  float scale() const { return op.scale; }

  template <class T> T* in(const Tensor& tensor, int64_t row) const {
    return tensor.row<T>(token(row)) + head(row) * heads.dim;
  }

  template <class T> void read(float* to, const Tensor& from, float factor) const {
    for (int64_t row = 0; row < rows(); row++)
      convert_scaled(to + row * heads.dim, in<T>(from, row), heads.dim, factor);
  }
};

// scores[rows, keys] = x[rows, dim] · columns. `page_at(position)` gives the page that holds it. Pages lie
// anywhere, so each product fetches the next one's.
template <class Pages> void score(float* scores, const float* x, const Queries& q, const Pages& page_at) {
  const int64_t dim = q.heads.dim, stride = Queries::score_stride(q.keys()), first = page_at(q.first_key()).first;
  for (int64_t position = first; position < q.keys();) {
    const auto page = page_at(position);
    constexpr int64_t size = sizeof *page.columns;
    const int64_t vectors = ceil_div(std::min(page.count, q.keys() - position), kLanes), end = position + page.count;
    multiply<kRowsOf<decltype(*page.columns)>>({x, dim, 1, page.columns, kPageTokens * size, dim, scores + position,
                                                stride, false, q.rows(), vectors,
                                                end < q.keys() ? page_at(end).columns : page_at(first).rows});
    position = end;
  }
}

// y[rows, dim] = weights[rows, keys] · rows.
template <class Pages> void mix(float* y, const float* weights, const Queries& q, const Pages& page_at) {
  const int64_t dim = q.heads.dim, stride = Queries::score_stride(q.keys()), first = page_at(q.first_key()).first;
  for (int64_t position = first; position < q.keys();) {
    const auto page = page_at(position);
    constexpr int64_t size = sizeof *page.rows;
    const int64_t count = std::min(page.run, q.keys() - position), end = position + count;
    multiply<kRowsOf<decltype(*page.rows)>>({weights + position, stride, 1, page.rows, dim * size, count, y, dim,
                                             position > first, q.rows(), dim / kLanes,
                                             end < q.keys() ? page_at(end).rows : nullptr});
    position = end;
  }
}

// Fills the last vector of a row's visible scores with −∞, and returns where it ends.
inline int64_t mask_last(float* scores, int64_t visible) {
  const int64_t last = (visible - 1) / kLanes * kLanes;
  store(scores + last, first_lanes(load(scores + last), int(visible - last), -INFINITY));
  return last + kLanes;
}

// Fills the scores before a row's window with −∞, and returns where the first vector of those starts.
inline int64_t mask_first(float* scores, const Queries& q, int64_t row) {
  const int64_t from = std::max<int64_t>(0, q.first_key() - kPageTokens) / kLanes * kLanes;
  std::fill(scores + from, scores + q.first_key(row), -INFINITY);
  return from;
}

// Replaces a row's first `whole` scores by exp(score − shift) and the rest by zeros, and returns their sum.
inline float exponentiate(float* scores, int64_t whole, int64_t keys, float shift) {
  Vec total{};
  for_exponentials(
      whole, [=](int64_t i, int) { return load(scores + i) - shift; },
      [=, &total](int64_t i, int, Vec weights) {
        store(scores + i, weights);
        total += weights;
      });
  for (int64_t i = whole; i < keys; i += kLanes) store(scores + i, Vec{});
  return sum_lanes(total);
}

// Pages hold keys as columns and values as rows. `memory` has `Queries::floats`.
template <class T, class Pages> void attend(const Queries& q, const Pages& page_at, float* memory) {
  const Tensor &y = q.op.y, &log_sums = q.op.log_sums;
  const int64_t dim = q.heads.dim, stride = Queries::score_stride(q.keys());
  float *x = memory, *mixed = x + q.rows() * dim, *scores = mixed + q.rows() * dim,
        *totals = scores + q.rows() * stride;
  q.read<T>(x, q.op.queries, q.scale());
  score(scores, x, q, page_at);
  for (int64_t row = 0; row < q.rows(); row++) {
    const int64_t whole = mask_last(scores + row * stride, q.visible_keys(row));
    const int64_t from = mask_first(scores + row * stride, q, row);
    const float most = largest(scores + row * stride + from, whole - from);
    totals[row] = exponentiate(scores + row * stride + from, whole - from, q.keys() - from, most);
    if (log_sums) log_sums.row<float>(q.token(row))[q.head(row)] = most + logf(totals[row]);
  }
  mix(mixed, scores, q, page_at);
  for (int64_t row = 0; row < q.rows(); row++) convert_scaled(q.in<T>(y, row), mixed + row * dim, dim, 1 / totals[row]);
}

// Checks that `{start, length}` records cover `rows` rows in order.
template <class Span> void require_cover(const Tensor& spans, int64_t rows) {
  int64_t end = 0;
  for (int64_t i = 0; i < spans.rows; i++) {
    const Span& span = static_cast<const Span*>(spans.data)[i];
    require(span.start == end && span.length > 0, "the rows are not covered in order");
    end += span.length;
  }
  require(end == rows, "the rows are not covered in order");
}

}  // namespace rl
