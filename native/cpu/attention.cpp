// attention over a flat list of tokens. A task is one segment and key head, and first copies the keys and values that
// it sees, its parent's included, as fp32.
//
// The backward pass computes the weights again. Key and value gradients are summed over the queries in order, and a
// parent's then over its children in order, all in fp32, and rounded once.
#include "attend.h"
#include "kernels.h"

namespace rl {
namespace {

const Segment* segments_of(const FlatAttention& op) { return static_cast<const Segment*>(op.segments.data); }

// Returns the most keys that any query sees, in whole pages.
int64_t check_segments(const FlatAttention& op) {
  require_cover<Segment>(op.segments, op.qkv.rows);
  const Segment* all = segments_of(op);
  int64_t most = 0;
  for (int64_t i = 0, root = -1; i < op.segments.rows; i++) {
    if (all[i].parent == -1) root = i;
    require(all[i].parent == -1 || all[i].parent == root, "a segment does not follow its parent");
    most = std::max<int64_t>(most, all[i].length + (root == i ? 0 : all[root].length));
  }
  return round_up(most, kPageTokens);
}

// What one segment sees through one key head.
template <class T> struct Context {
  Context(const FlatAttention& op, int64_t task)
      : op(op),
        index(task / op.heads.kv),
        kv_head(int(task % op.heads.kv)),
        own(segments_of(op)[index]),
        prefix(own.parent < 0 ? Segment{} : segments_of(op)[own.parent]),
        keys(int64_t{prefix.length} + own.length),
        dim(op.heads.dim) {}

  int64_t token(int64_t position) const {
    return position < prefix.length ? prefix.start + position : own.start + position - prefix.length;
  }

  // Copies one head of every position as rows, and as pages of columns if `columns` is given.
  void read(int64_t column, float* rows, float* columns) const {
    for (int64_t p = 0; p < keys; p++) convert(rows + p * dim, op.qkv.row<T>(token(p)) + column, dim);
    if (!columns) return;
    std::fill(rows + keys * dim, rows + round_up(keys, kLanes) * dim, 0.0f);
    for (int64_t p = 0; p < keys; p += kLanes) {
      float* page = columns + p / kPageTokens * kPageTokens * dim + p % kPageTokens;
      for (int64_t d = 0; d < dim; d += kLanes)
        transpose_square(page + d * kPageTokens, kPageTokens, rows + p * dim + d, dim);
    }
  }

  auto pages(const float* columns, const float* rows) const {
    return [=, dim = dim](int64_t p) { return KeyPage<float>{columns + p * dim, rows + p * dim, kPageTokens}; };
  }

  template <class Body> void for_queries(const Body& body) const {
    const int64_t step = Queries::most_tokens(op.heads);
    for (int64_t i = 0; i < own.length; i += step)
      body(Queries{op.heads, kv_head, own.start + i, std::min(step, own.length - i), prefix.length + i});
  }

  const FlatAttention& op;
  int64_t index;
  int kv_head;
  Segment own, prefix;
  int64_t keys, dim;
};

// Writes the queries' gradients, and leaves every visible position's in `d_keys` and `d_values`.
template <class T>
void differentiate(const AttentionBackward& op, const Context<T>& context, float* d_keys, float* d_values,
                   float* memory) {
  const int64_t dim = context.dim, size = round_up(context.keys, kPageTokens) * dim;
  float *key_columns = memory, *value_columns = key_columns + size, *key_rows = value_columns + size;
  context.read(op.heads.value_column(context.kv_head), key_rows, value_columns);
  context.read(op.heads.key_column(context.kv_head), key_rows, key_columns);
  std::fill_n(d_keys, context.keys * dim, 0.0f);
  std::fill_n(d_values, context.keys * dim, 0.0f);
  context.for_queries([&](const Queries& q) {
    const int64_t rows = q.rows(), stride = Queries::score_stride(q.keys());
    float *x = key_rows + size, *dy = x + rows * dim, *dx = dy + rows * dim;
    float *weights = dx + rows * dim, *d_scores = weights + rows * stride;
    q.read<T>(x, op.qkv, q.scale());
    q.read<T>(dy, op.dy, 1);
    score(weights, x, q, context.pages(key_columns, key_rows));
    score(d_scores, dy, q, context.pages(value_columns, key_rows));
    for (int64_t row = 0; row < rows; row++) {
      float *p = weights + row * stride, *d = d_scores + row * stride;
      exponentiate(p, q.visible_keys(row), q.keys(), op.log_sums.row<float>(q.token(row))[q.head(row)]);
      Vec dot{};
      for_lanes(q.keys(), [&](int64_t i, int n) { dot += first_lanes(load(p + i) * load(d + i), n); });
      const float expected = sum_lanes(dot);
      for (int64_t i = 0; i < q.keys(); i += kLanes) store(d + i, load(p + i) * (load(d + i) - expected));
    }
    mix(dx, d_scores, q, context.pages(key_columns, key_rows));
    for (int64_t row = 0; row < rows; row++) convert_scaled(q.in<T>(op.d_qkv, row), dx + row * dim, dim, q.scale());
    const int64_t row_bytes = dim * sizeof(float);
    multiply<Form::floats>({d_scores, 1, stride, x, row_bytes, rows, d_keys, dim, true, q.keys(), dim / kLanes});
    multiply<Form::floats>({weights, 1, stride, dy, row_bytes, rows, d_values, dim, true, q.keys(), dim / kLanes});
  });
}

}  // namespace

void run(Pool& pool, const Attention& op) {
  const int64_t keys = check_segments(op), size = keys * op.heads.dim;
  with_type(op.qkv.type, [&](auto type) {
    using T = decltype(type);
    pool.run(op.segments.rows * op.heads.kv, 2 * size + Queries::floats(op.heads, keys),
             [&](int64_t task, float* memory) {
               const Context<T> context(op, task);
               float *columns = memory, *rows = columns + size;
               context.read(op.heads.key_column(context.kv_head), rows, columns);
               context.read(op.heads.value_column(context.kv_head), rows, nullptr);
               context.for_queries([&](const Queries& q) {
                 attend<T>(q, context.pages(columns, rows), op.qkv, op.y, op.log_sums, rows + size);
               });
             });
  });
}

void run(Pool& pool, const AttentionBackward& op) {
  const Heads& heads = op.heads;
  const int64_t keys = check_segments(op), dim = heads.dim, size = keys * dim, tasks = op.segments.rows * heads.kv;
  // For each token, its keys' and then its values' gradients. Only parents' rows are touched.
  const int64_t width = heads.width() - heads.key_column(0);
  float* totals = pool.shared.get(op.qkv.rows * width);
  // Tasks start in order, so the one that a task waits for is always under way.
  std::vector<std::atomic<bool>> done(tasks);
  with_type(op.qkv.type, [&](auto type) {
    using T = decltype(type);
    pool.run(tasks, 5 * size + 2 * Queries::floats(heads, keys), [&](int64_t task, float* memory) {
      const Context<T> context(op, task);
      differentiate(op, context, memory, memory + size, memory + 2 * size);

      const bool is_child = context.own.parent >= 0;
      const bool child_follows = context.index + 1 < op.segments.rows && segments_of(op)[context.index + 1].parent >= 0;
      for (int spins = 0; is_child && !done[task - heads.kv]; spins += spins < 4096) relax(spins);
      for (const int64_t column : {heads.key_column(context.kv_head), heads.value_column(context.kv_head)}) {
        for (int64_t p = 0; p < context.keys; p++) {
          float* gradient = memory + (column < heads.value_column(0) ? 0 : size) + p * dim;
          float* total = totals + context.token(p) * width + column - heads.key_column(0);
          const bool inherited = p < context.prefix.length;
          if (inherited)
            for (int64_t i = 0; i < dim; i += kLanes) store(gradient + i, load(total + i) + load(gradient + i));
          if (child_follows && (inherited || !is_child))
            convert(total, gradient, dim);
          else
            convert(op.d_qkv.row<T>(context.token(p)) + column, gradient, dim);
        }
      }
      done[task] = true;
    });
  });
}

}  // namespace rl
