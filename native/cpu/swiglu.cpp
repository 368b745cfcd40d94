// swiglu: y[T, I] = silu(gate) · up, in fp32, rounded once.
#include "kernels.h"

namespace rl {
namespace {

RL_INLINE Vec sigmoid(Vec x) { return 1.0f / (1.0f + exp(-x)); }

}  // namespace

void run(Pool& pool, const Swiglu& op) {
  const int64_t size = op.y.cols;
  with_type(op.y.type, [&](auto type) {
    using T = decltype(type);
    pool.for_rows(op.y.rows, 2 * size, [&](int64_t t) {
      const T* x = op.gate_up.row<T>(t);
      T* y = op.y.row<T>(t);
      for_lanes(size, [&](int64_t i, int n) {
        const Vec gate = load(x + i, n);
        store(y + i, swiglu(gate, load(x + size + i, n), sigmoid(gate)), n);
      });
    });
  });
}

void run(Pool& pool, const SwigluBackward& op) {
  const int64_t size = op.dy.cols;
  with_type(op.dy.type, [&](auto type) {
    using T = decltype(type);
    pool.for_rows(op.dy.rows, 2 * size, [&](int64_t t) {
      const T *x = op.gate_up.row<T>(t), *dy = op.dy.row<T>(t);
      T* dx = op.d_gate_up.row<T>(t);
      for_lanes(size, [&](int64_t i, int n) {
        const Vec gate = load(x + i, n);
        Vec d_gate, d_up;
        swiglu_gradient(gate, load(x + size + i, n), sigmoid(gate), load(dy + i, n), d_gate, d_up);
        store(dx + i, d_gate, n);
        store(dx + size + i, d_up, n);
      });
    });
  });
}

}  // namespace rl
