// rmsNorm over rows of [T, H]. The residual stream and its gradient stay in fp32; y and `rounded` are rounded once.
#include "norm.h"

#include "kernels.h"

namespace rl {

void run(Pool& pool, const RmsNorm& op) {
  const int64_t size = op.x.cols;
  with_type(op.y.type, [&](auto type) {
    using T = decltype(type);
    pool.for_rows(op.x.rows, size, [&](int64_t t) {
      const float* x = op.x.row<float>(t);
      if (op.add) {
        float* sum = op.sum.row<float>(t);
        const T* add = op.add.row<T>(t);
        for_lanes(size, [&](int64_t i, int n) { store(sum + i, load(x + i, n) + load(add + i, n), n); });
        x = sum;
      }
      normalise(op.y.row<T>(t), x, op.gain.row<float>(), size, op.eps);
    });
  });
}

void run(Pool& pool, const RmsNormBackward& op) {
  with_type(op.dy.type, [&](auto type) {
    using T = decltype(type);
    pool.for_rows(op.x.rows, op.x.cols, [&](int64_t t) {
      float* dx = op.dx.row<float>(t);
      T* rounded = op.rounded.row<T>(t);
      const auto emit = [&](int64_t i, int n, Vec gradient) {
        if (op.accumulate) gradient += load(dx + i, n);
        store(dx + i, gradient, n);
        store(rounded + i, gradient, n);
      };
      norm_gradient(op.dy.row<T>(t), op.x.row<float>(t), op.gain.row<float>(), op.x.cols, op.eps, emit);
    });
  });
}

}  // namespace rl
