// rope: each query and key head is normalised (if there are gains) and rotated in fp32, and rounded once.
#include "kernels.h"
#include "norm.h"

namespace rl {
namespace {

// `direction` is 1, or −1 for the gradient. `to` may be `from`.
template <class To, class From>
void rotate(const Rotation& op, To* to, const From* from, const float* angles, float direction) {
  const int half = op.table.cols / 2;
  for_lanes(half, [=](int64_t i, int n) {
    Vec first = load(from + i, n), second = load(from + half + i, n);
    rotate_pair(first, second, load(angles + i, n), load(angles + half + i, n) * direction);
    store(to + i, first, n);
    store(to + half + i, second, n);
  });
  for_lanes(op.heads.dim - 2 * half,
            [=](int64_t i, int n) { store(to + 2 * half + i, load(from + 2 * half + i, n), n); });
}

// Calls `body(row, column, angles, gain)` for every head. A value head has no `angles`. `gain` is null without a norm.
template <class Body> void for_heads(Pool& pool, const Rotation& op, const Body& body) {
  require_indices(op.positions, -1, op.table.rows, "a position is past the end of the table");
  require(op.qkv.rows == 0 || op.table.rows > 0, "the table is empty");
  float ones[Heads::kMaxDim];
  std::fill_n(ones, op.heads.dim, 1.0f);
  pool.for_rows(op.qkv.rows, op.qkv.cols, [&](int64_t t) {
    const float* angles = op.table.row<float>(std::max(0, *op.positions.row<int32_t>(t)));
    for (int h = 0; h < op.heads.query + op.heads.kv; h++)
      body(t, int64_t{h} * op.heads.dim, angles, op.gains ? op.gains.row<float>(h >= op.heads.query) : nullptr);
    for (int h = 0; h < op.heads.kv; h++) body(t, op.heads.value_column(h), nullptr, op.value_norm ? ones : nullptr);
  });
}

}  // namespace

void run(Pool& pool, const Rope& op) {
  const int dim = op.heads.dim;
  with_type(op.qkv.type, [&](auto type) {
    using T = decltype(type);
    for_heads(pool, op, [&](int64_t t, int64_t column, const float* angles, const float* gain) {
      const T* x = op.qkv.row<T>(t) + column;
      T* y = op.y.row<T>(t) + column;
      if (gain) {
        float head[Heads::kMaxDim];
        convert(head, x, dim);
        normalise(head, head, gain, dim, op.eps);
        angles ? rotate(op, y, head, angles, 1) : convert(y, head, dim);
      } else if (angles) {
        rotate(op, y, x, angles, 1);
      } else if (x != y) {
        convert(y, x, dim);
      }
    });
  });
}

void run(Pool& pool, const RopeBackward& op) {
  const int dim = op.heads.dim;
  with_type(op.qkv.type, [&](auto type) {
    using T = decltype(type);
    for_heads(pool, op, [&](int64_t t, int64_t column, const float* angles, const float* gain) {
      T* grad = op.grad.row<T>(t) + column;
      if (!gain) return angles ? rotate(op, grad, grad, angles, -1) : void();
      float dy[Heads::kMaxDim], x[Heads::kMaxDim];
      angles ? rotate(op, dy, grad, angles, -1) : convert(dy, grad, dim);
      convert(x, op.qkv.row<T>(t) + column, dim);
      norm_gradient(dy, x, gain, dim, op.eps, [&](int64_t i, int n, Vec gradient) { store(grad + i, gradient, n); });
    });
  });
}

}  // namespace rl
