// attention over `qkv [T, (heads + 2·kvHeads)·headDim]`. No score is ever stored. A block takes 64 rows of a segment in
// one query head, through the ancestors' keys and then its own, in order.
//
// Probabilities are rounded to bf16 as operands. Sums are fp32, and are rounded once.
#include "cuda/segments.cuh"

namespace rl::gpu {
namespace {

template <int D>
__global__ void __launch_bounds__(kThreads<D>, kResident<D>)
    attention_forward(const Attention op, float rate, const FlatBlock* blocks) {
  take_turn();
  const FlatBlock block = blocks[blockIdx.x / op.heads.query];
  const int head = blockIdx.x % op.heads.query;
  if (block.rows.count <= 0 || block.rows.first + block.rows.count <= op.skipped) return;
  attend<D>(op, head, rate, block.rows, keys_of(op, block, head));
}

}  // namespace

void add_steps(Plan& plan, const Attention& op) {
  with_head_size(op.heads.dim, [&](auto size) {
    constexpr int D = decltype(size)::value;
    const FlatWork work = add_flat_work(plan, op, kBlockRows<D>, 0);
    const dim3 grid = grid_of(int64_t{work.block_count} * op.heads.query, 1, D / kSumCols<D>);
    plan.launch(attention_forward<D>, {grid, kThreads<D>, sizeof(AttendShared<D>)}, op, score_rate(op), work.blocks);
  });
}

}  // namespace rl::gpu
