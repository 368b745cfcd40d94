// copy: ranges of columns, scaled in fp32 and rounded once.
#include "kernels.h"

namespace rl {

void run(Pool& pool, const Copy& op) {
  with_type(op.x.type, [&](auto from) {
    with_type(op.y.type, [&](auto to) {
      pool.for_rows(op.y.rows, op.count * op.width, [&](int64_t t) {
        for (int64_t range = 0; range < op.count; range++) {
          const auto* x = op.x.row<decltype(from)>(t) + op.from + range * op.from_step;
          auto* y = op.y.row<decltype(to)>(t) + op.to + range * op.to_step;
          for_lanes(op.width, [&](int64_t i, int n) {
            const Vec value = load(x + i, n) * op.scale;
            store(y + i, op.accumulate ? load(y + i, n) + value : value, n);
          });
        }
      });
    });
  });
}

}  // namespace rl
