// gather: y[t] = scales[i] · x[i] with i = index[t], rounded once.
#include "kernels.h"

namespace rl {

void run(Pool& pool, const Gather& op) {
  require_indices(op.index, -1, op.x.rows, "an index is out of range");
  with_type(op.x.type, [&](auto from) {
    with_type(op.y.type, [&](auto to) {
      pool.for_rows(op.y.rows, op.y.cols, [&](int64_t t) {
        const int32_t i = *op.index.row<int32_t>(t);
        const float scale = i < 0 ? 0 : op.scales ? *op.scales.row<float>(i) : 1;
        auto* y = op.y.row<decltype(to)>(t);
        for_lanes(op.y.cols, [&](int64_t j, int n) {
          const Vec value = scale == 0 ? Vec{} : load(op.x.row<decltype(from)>(i) + j, n) * scale;
          store(y + j, op.accumulate ? load(y + j, n) + value : value, n);
        });
      });
    });
  });
}

}  // namespace rl
