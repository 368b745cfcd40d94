// attention over a flat list of tokens. A task is a piece of a segment and one key head, and first copies the keys and
// values that it sees, its ancestors' included, as fp32.
//
// The backward pass computes the weights again. Key and value gradients are summed over a piece's queries in order, and
// then over the pieces in order, all in fp32, and rounded once.
#include "attend.h"
#include "kernels.h"

namespace rl {
namespace {

// The last `length` of a segment's first `end` tokens.
struct Piece {
  // An ancestor that is absent has no tokens.
  Segment own, parent, grandparent;
  int64_t end, length;

  int64_t keys() const { return grandparent.length + parent.length + end; }
  // The keys that come before its own.
  int64_t earlier() const { return keys() - length; }
};

// Pieces are long enough to pay for their copy of the keys, and short enough to keep every thread busy.
std::vector<Piece> pieces_of(const FlatAttention& op) {
  require_cover<Segment>(op.segments, op.qkv.rows);
  const Segment* all = static_cast<const Segment*>(op.segments.data);
  const int64_t step = Queries::most_tokens(op.heads), most = 16 * step;
  std::vector<Piece> pieces;
  const auto at = [=](int64_t index) { return index < 0 ? Segment{0, 0, -1} : all[index]; };
  // The latest root, and its latest child, are the only segments that may be a parent.
  for (int64_t i = 0, root = -1, child = -1; i < op.segments.rows; i++) {
    const int64_t parent = all[i].parent;
    require(parent == -1 || parent == root || parent == child, "a segment does not follow its parent, or is too deep");
    if (parent == -1)
      root = i, child = -1;
    else if (parent == root)
      child = i;
    const int64_t length = all[i].length, begin = std::max<int64_t>(0, op.skipped - all[i].start);
    if (begin >= length) continue;
    const int64_t size = round_up(ceil_div(length - begin, ceil_div(length - begin, most)), step);
    for (int64_t first = begin; first < length; first += size) {
      const int64_t end = std::min(length, first + size);
      pieces.push_back({all[i], at(parent), at(at(parent).parent), end, end - first});
    }
  }
  return pieces;
}

// The most keys that any query sees, in whole pages.
int64_t most_keys(const std::vector<Piece>& pieces) {
  int64_t most = 0;
  for (const Piece& piece : pieces) most = std::max(most, piece.keys());
  return round_up(most, kPageTokens);
}

// What one piece sees through one key head.
template <class T> struct Context {
  Context(const FlatAttention& op, const std::vector<Piece>& pieces, int64_t task)
      : op(op),
        piece(pieces[task / op.heads.kv]),
        kv_head(int(task % op.heads.kv)),
        first(op.first_seen(piece.earlier()) / kPageTokens * kPageTokens),
        keys(piece.keys()),
        dim(op.heads.dim) {}

  int64_t token(int64_t position) const {
    if (position < piece.grandparent.length) return piece.grandparent.start + position;
    position -= piece.grandparent.length;
    return position < piece.parent.length ? piece.parent.start + position
                                          : piece.own.start + position - piece.parent.length;
  }

  // Copies one head of every position as rows, and as pages of columns if `columns` is given.
  void read(int64_t column, float* rows, float* columns) const {
    for (int64_t p = first; p < keys; p++) convert(rows + p * dim, op.qkv.row<T>(token(p)) + column, dim);
    if (!columns) return;
    std::fill(rows + keys * dim, rows + round_up(keys, kLanes) * dim, 0.0f);
    for (int64_t p = first; p < keys; p += kLanes) {
      float* page = columns + p / kPageTokens * kPageTokens * dim + p % kPageTokens;
      for (int64_t d = 0; d < dim; d += kLanes)
        transpose_square(page + d * kPageTokens, kPageTokens, rows + p * dim + d, dim);
    }
  }

  auto pages(const float* columns, const float* rows) const {
    return [=, dim = dim](int64_t p) {
      p -= p % kPageTokens;
      return KeyPage<float>{columns + p * dim, rows + p * dim, p, kPageTokens, INT32_MAX};
    };
  }

  template <class Body> void for_queries(const Body& body) const {
    const int64_t step = Queries::most_tokens(op.heads);
    for (int64_t p = piece.earlier(); p < keys; p += step)
      body(Queries{op, kv_head, token(p), std::min(step, keys - p), p});
  }

  const FlatAttention& op;
  Piece piece;
  int kv_head;
  int64_t first, keys, dim;
};

// Writes the queries' gradients, and leaves every visible position's in `d_keys` and `d_values`.
template <class T>
void differentiate(const AttentionBackward& op, const Context<T>& context, float* d_keys, float* d_values,
                   float* memory) {
  const int64_t dim = context.dim, size = round_up(context.keys, kPageTokens) * dim;
  float *key_columns = memory, *value_columns = key_columns + size, *key_rows = value_columns + size;
  context.read(op.heads.value_column(context.kv_head), key_rows, value_columns);
  context.read(op.heads.key_column(context.kv_head), key_rows, key_columns);
  for (float* sums : {d_keys, d_values}) std::fill(sums + context.first * dim, sums + context.keys * dim, 0.0f);
  context.for_queries([&](const Queries& q) {
    const int64_t rows = q.rows(), stride = Queries::score_stride(q.keys());
    const int64_t first = q.first_key() / kPageTokens * kPageTokens, keys = q.keys() - first;
    float *x = key_rows + size, *dy = x + rows * dim, *dx = dy + rows * dim;
    float *weights = dx + rows * dim, *d_scores = weights + rows * stride;
    q.read<T>(x, op.queries, q.scale());
    q.read<T>(dy, op.dy, 1);
    score(weights, x, q, context.pages(key_columns, key_rows));
    score(d_scores, dy, q, context.pages(value_columns, key_rows));
    for (int64_t row = 0; row < rows; row++) {
      mask_first(weights + row * stride, q, row);
      float *p = weights + row * stride + first, *d = d_scores + row * stride + first;
      exponentiate(p, mask_last(p, q.visible_keys(row) - first), keys,
                   op.log_sums.row<float>(q.token(row))[q.head(row)]);
      Vec dot{};
      for_lanes(keys, [&](int64_t i, int n) { dot += first_lanes(load(p + i) * load(d + i), n); });
      const float expected = sum_lanes(dot);
      for (int64_t i = 0; i < keys; i += kLanes) store(d + i, load(p + i) * (load(d + i) - expected));
    }
    mix(dx, d_scores, q, context.pages(key_columns, key_rows));
    for (int64_t row = 0; row < rows; row++) convert_scaled(q.in<T>(op.d_queries, row), dx + row * dim, dim, q.scale());
    const int64_t row_bytes = dim * sizeof(float);
    multiply<Form::floats>(
        {d_scores + first, 1, stride, x, row_bytes, rows, d_keys + first * dim, dim, true, keys, dim / kLanes});
    multiply<Form::floats>(
        {weights + first, 1, stride, dy, row_bytes, rows, d_values + first * dim, dim, true, keys, dim / kLanes});
  });
}

}  // namespace

void run(Pool& pool, const Attention& op) {
  const std::vector<Piece> pieces = pieces_of(op);
  const int64_t keys = most_keys(pieces), size = keys * op.heads.dim;
  with_type(op.qkv.type, [&](auto type) {
    using T = decltype(type);
    pool.run(int64_t(pieces.size()) * op.heads.kv, 2 * size + Queries::floats(op.heads, keys),
             [&](int64_t task, float* memory) {
               const Context<T> context(op, pieces, task);
               float *columns = memory, *rows = columns + size;
               context.read(op.heads.key_column(context.kv_head), rows, columns);
               context.read(op.heads.value_column(context.kv_head), rows, nullptr);
               context.for_queries([&](const Queries& q) { attend<T>(q, context.pages(columns, rows), rows + size); });
             });
  });
}

void run(Pool& pool, const AttentionBackward& op) {
  const Heads& heads = op.heads;
  const std::vector<Piece> pieces = pieces_of(op);
  const int64_t keys = most_keys(pieces), dim = heads.dim, size = keys * dim, tasks = int64_t(pieces.size()) * heads.kv;
  // For each token, its keys' and then its values' gradients.
  const int64_t width = heads.width() - heads.key_column(0);
  float* totals = pool.shared.get(op.qkv.rows * width);
  // Tasks start in order, so the one that a task waits for is always under way.
  std::vector<std::atomic<bool>> done(tasks);
  with_type(op.qkv.type, [&](auto type) {
    using T = decltype(type);
    std::fill_n(totals, op.skipped * width, 0.0f);
    for (int64_t t = 0; t < op.skipped; t++) std::fill_n(op.d_queries.row<T>(t), heads.key_column(0), T{});
    pool.run(tasks, 5 * size + 2 * Queries::floats(heads, keys), [&](int64_t task, float* memory) {
      const Context<T> context(op, pieces, task);
      differentiate(op, context, memory, memory + size, memory + 2 * size);

      const int64_t earlier = context.piece.earlier();
      for (int spins = 0; earlier > 0 && task >= heads.kv && !done[task - heads.kv]; spins += spins < 4096)
        relax(spins);
      for (const int64_t column : {heads.key_column(context.kv_head), heads.value_column(context.kv_head)}) {
        for (int64_t p = context.first; p < context.keys; p++) {
          const float* gradient = memory + (column < heads.value_column(0) ? 0 : size) + p * dim;
          float* total = totals + context.token(p) * width + column - heads.key_column(0);
          for (int64_t i = 0; i < dim; i += kLanes)
            store(total + i, p < earlier ? load(total + i) + load(gradient + i) : load(gradient + i));
        }
      }
      done[task] = true;
    });
    pool.for_rows(op.qkv.rows, width, [&](int64_t t) {
      T* to = op.d_qkv.row<T>(t) + heads.key_column(0);
      for (int64_t i = 0; i < width; i += kLanes)
        store(to + i, op.accumulate ? load(to + i) + load(totals + t * width + i) : load(totals + t * width + i));
    });
  });
}

}  // namespace rl
