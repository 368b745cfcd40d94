// rope: each query and key head is normalised (if there are gains) and rotated in fp32, and rounded once.
#include "kernels.h"
#include "norm.h"

namespace rl {
namespace {

// `direction` is 1, or −1 for the gradient. `to` may be `from`.
template <class To, class From> void rotate(To* to, const From* from, const float* angles, int dim, float direction) {
  const int half = dim / 2;
  for_lanes(half, [=](int64_t i, int n) {
    Vec first = load(from + i, n), second = load(from + half + i, n);
    rotate_pair(first, second, load(angles + i, n), load(angles + half + i, n) * direction);
    store(to + i, first, n);
    store(to + half + i, second, n);
  });
}

// Calls `body(row, column, angles, gain)` for every query and key head. `gain` is null without a norm.
template <class Body> void for_heads(Pool& pool, const Rotation& op, const Body& body) {
  require_indices(op.positions, -1, op.table.rows, "a position is past the end of the table");
  require(op.qkv.rows == 0 || op.table.rows > 0, "the table is empty");
  pool.for_rows(op.qkv.rows, op.qkv.cols, [&](int64_t t) {
    const float* angles = op.table.row<float>(std::max(0, *op.positions.row<int32_t>(t)));
    for (int h = 0; h < op.heads.query + op.heads.kv; h++)
      body(t, int64_t{h} * op.heads.dim, angles, op.gains ? op.gains.row<float>(h >= op.heads.query) : nullptr);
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
        rotate(y, head, angles, dim, 1);
      } else {
        rotate(y, x, angles, dim, 1);
      }
      const int64_t to_value = int64_t{op.heads.kv} * dim;
      if (column >= op.heads.key_column(0) && x != y) convert(y + to_value, x + to_value, dim);
    });
  });
}

void run(Pool& pool, const RopeBackward& op) {
  const int dim = op.heads.dim;
  with_type(op.qkv.type, [&](auto type) {
    using T = decltype(type);
    for_heads(pool, op, [&](int64_t t, int64_t column, const float* angles, const float* gain) {
      T* grad = op.grad.row<T>(t) + column;
      if (!gain) return rotate(grad, grad, angles, dim, -1);
      float dy[Heads::kMaxDim], x[Heads::kMaxDim];
      rotate(dy, grad, angles, dim, -1);
      convert(x, op.qkv.row<T>(t) + column, dim);
      norm_gradient(dy, x, gain, dim, op.eps, [&](int64_t i, int n, Vec gradient) { store(grad + i, gradient, n); });
    });
  });
}

}  // namespace rl
