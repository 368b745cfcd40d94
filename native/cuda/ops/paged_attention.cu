// pagedAttention over `qkv [T, (heads + 2·kvHeads)·headDim]`. Earlier positions are read from the cache, a page per
// tile, and this run's own from `qkv`, so one kernel can both store and attend. It is the flat attention kernel, with
// pages for ancestors. Decoding is in paged_decode.cu.
//
// Probabilities are rounded to bf16 as operands. Sums are fp32, and are rounded once.
#include "cuda/pages.cuh"
#include "cuda/rope.cuh"

namespace rl::gpu {
namespace {

__global__ void check_sequences(const PagedAttention op, PagedFaults faults) {
  take_turn();
  const int32_t start = op.sequences.row<Sequence>()[blockIdx.x].start;
  const int32_t position = start >= 0 && start < op.y.rows ? *op.positions.row<int32_t>(start) : -1;
  if (const Fault fault = check_sequence(op, blockIdx.x, position, faults); fault.code) report(fault);
}

template <int D>
__global__ void __launch_bounds__(kThreads<D>, kResident<D>)
    paged_prefill(const PagedAttention op, float rate, Fault checked) {
  take_turn();
  if (has_failed(checked)) return;
  const BlockRows rows = find_rows<Sequence>(op.sequences, kBlockRows<D>, blockIdx.x);
  if (rows.count <= 0) return;
  const int start = rows.first - rows.offset, kv_head = blockIdx.y / op.heads.group();
  const int32_t first_position = *op.positions.row<int32_t>(start);
  if (first_position < 0) return write_zeros(op, start, blockIdx.y, blockIdx.z == 0);
  const Keys<Pages> keys = keys_of(op, rows, kv_head, first_position);
  if (blockIdx.y % op.heads.group() == 0 && blockIdx.z == 0) keys.context.append(keys.own.all, rows.offset);
  attend<D>(op, blockIdx.y, rate, rows, keys);
}

}  // namespace

void add_steps(Plan& plan, const PagedAttention& op) {
  if (is_decoding(op)) return add_steps(plan, op, FusedRope{});
  const PagedFaults faults = paged_faults(plan, op);
  with_head_size(op.heads.dim, [&](auto size) {
    constexpr int D = decltype(size)::value;
    const dim3 grid = grid_of(blocks_over(op.sequences, op.y.rows, kBlockRows<D>), op.heads.query, D / kSumCols<D>);
    plan.launch(check_sequences, {grid_of(op.sequences.rows), kLanes}, op, faults);
    plan.launch(paged_prefill<D>, {grid, kThreads<D>, sizeof(AttendShared<D>)}, op, score_rate(op), faults.sequences);
  });
}

}  // namespace rl::gpu
