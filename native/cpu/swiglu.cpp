// swiglu: y[T, I] = silu(gate) · up, or the same with GELU, in fp32, rounded once.
#include "exp.h"
#include "kernels.h"

namespace rl {
namespace {

// Calls `use(index, count, gate, up, sigmoid)` along a row.
template <class T, class Use> RL_INLINE void for_gates(const T* x, int64_t size, bool gelu, Use use) {
  for_exponentials(
      size, [=](int64_t i, int n) { return -gate_argument(load(x + i, n), gelu); },
      [=](int64_t i, int n, Vec power) { use(i, n, load(x + i, n), load(x + size + i, n), 1.0f / (1.0f + power)); });
}

}  // namespace

void run(Pool& pool, const Swiglu& op) {
  const int64_t size = op.y.cols;
  with_type(op.y.type, [&](auto type) {
    using T = decltype(type);
    pool.for_rows(op.y.rows, 2 * size, [&](int64_t t) {
      const T* x = op.gate_up.row<T>(t);
      T* y = op.y.row<T>(t);
      for_gates(x, size, op.gelu,
                [=](int64_t i, int n, Vec gate, Vec up, Vec sigmoid) { store(y + i, swiglu(gate, up, sigmoid), n); });
    });
  });
}

void run(Pool& pool, const SwigluBackward& op) {
  const int64_t size = op.dy.cols;
  const bool gelu = op.gelu;
  with_type(op.dy.type, [&](auto type) {
    using T = decltype(type);
    pool.for_rows(op.dy.rows, 2 * size, [&](int64_t t) {
      const T *x = op.gate_up.row<T>(t), *dy = op.dy.row<T>(t);
      T* dx = op.d_gate_up.row<T>(t);
      for_gates(x, size, op.gelu, [=](int64_t i, int n, Vec gate, Vec up, Vec sigmoid) {
        Vec d_gate, d_up;
        swiglu_gradient(gate, up, sigmoid, gelu, load(dy + i, n), d_gate, d_up);
        store(dx + i, d_gate, n);
        store(dx + size + i, d_up, n);
      });
    });
  });
}

}  // namespace rl
