// groupAdvantage: a handful of numbers, so one thread does it.
#include "kernels.h"

namespace rl {

void run(Pool&, const GroupAdvantage& op) {
  for (int64_t group = 0; group < op.rewards.rows; group++)
    group_advantage(op.rewards.row<float>(group), op.rewards.cols, op.scale, op.advantages.row<float>(group));
}

}  // namespace rl
