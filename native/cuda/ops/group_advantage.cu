// groupAdvantage on `[groups, size]`, a thread per group. Sums are fp64, in order.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

__global__ void advantages_by_group(const GroupAdvantage op) {
  take_turn();
  for_columns<1>(op.rewards.rows, [&](int64_t group) {
    group_advantage(op.rewards.row<float>(group), op.rewards.cols, op.scale, op.advantages.row<float>(group));
  });
}

}  // namespace

void add_steps(Plan& plan, const GroupAdvantage& op) {
  plan.launch(advantages_by_group, over_columns(1, op.rewards.rows), op);
}

}  // namespace rl::gpu
