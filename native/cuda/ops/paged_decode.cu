// pagedAttention with one row to a sequence, and the `rope` before it. A block takes one sequence and key head, with
// the group's query heads as the rows of a tile, so the cache is read once. With n warps, warp w takes tiles w, w + n,
// … in order, and the warps are then added in order. Sequences of a group are neighbouring blocks, which finds their
// shared prompt in L2. The first pages are loaded while earlier kernels still run.
//
// Probabilities are rounded to bf16 as operands. Sums are fp32, and are rounded once.
#include "cuda/pages.cuh"
#include "cuda/rope.cuh"

namespace rl::gpu {
namespace {

struct Decoding {
  PagedAttention op;
  FusedRope rope;
  PagedFaults faults;
  float rate;
  // A block asks the L2 cache for this many tiles ahead of time.
  int tiles_ahead;
};

template <int D> union DecodeWarp {
  KeyStage<D> stage;
  struct {
    float values[kWarpRows][D], top[kWarpRows], mass[kWarpRows];
  } result;
};

// A block has only as many of `warps` as it needs.
template <int D> struct DecodeShared {
  TileRow<D> queries[kWarpRows];
  DecodeWarp<D> warps[kWarps<D>];
};

// Starts a warp's copies of a tile, as two groups.
template <int D> RL_DEVICE void copy_stage(KeyStage<D>& stage, const KeyTile& tile, int dim) {
  copy_tile<kLanes>(stage.keys, tile.keys, dim);
  commit_copies();
  copy_tile<kLanes>(stage.values, tile.value_rows(), dim);
  commit_copies();
}

// Waits for earlier kernels, and rotates the block's query heads and its key head.
RL_DEVICE void await_and_rotate(const FusedRope& rope) {
  const Rope& op = rope.op;
  const int group = op.heads.group(), lanes = lanes_of(op.heads), kv_head = blockIdx.y;
  const float* table_row = angles_of(op, blockIdx.x);
  int first = 0;
  do {
    const int i = (first + threadIdx.x) / lanes;
    const int head = i < group ? kv_head * group + i : op.heads.query + (i - group) * op.heads.kv + kv_head;
    const PairPlace place(op, blockIdx.x, head, i < group + 2 && table_row);
    const Pairs gains = place.gains(op), angles = place.angles(table_row);
    await_earlier_kernels();
    const Pairs x = rope.qkv.count > 0 ? place.read<true>(rope.qkv) : place.read<false>(rope.qkv);
    rotate_head(op, place, x, gains, angles);
  } while ((first += blockDim.x) < (group + 2) * lanes);
  if (!table_row) report(rope.bad_position);
  __syncthreads();
}

// One warp's tiles. It has one stage, and refills the keys while it uses the values and the other way round, so a copy
// is always in flight. The first tile has arrived.
template <int D>
RL_DEVICE void decode_tiles(Attended<D>& attended, const TileRow<D>* queries, KeyStage<D>& stage,
                            const Keys<Pages>& keys, int dim, float rate) {
  const int tiles = keys.tiles(), warps = blockDim.x / kLanes;
  for (int i = warp_index(); i < tiles; i += warps) {
    const bool more = i + warps < tiles;
    const KeyTile tile = keys.tile(i), next = keys.tile(more ? i + warps : i);
    wait_copies<1>();
    __syncwarp();
    Scores scores = dot_rows(queries, stage.keys);
    __syncwarp();
    if (more) copy_tile<kLanes>(stage.keys, next.keys, dim);
    commit_copies();
    tile.mask<0>(scores, 0);
    attended.weigh(scores, rate);
    wait_copies<1>();
    __syncwarp();
    add_weighted_rows(attended.values, scores, stage.values);
    __syncwarp();
    if (more) copy_tile<kLanes>(stage.values, next.value_rows(), dim);
    commit_copies();
  }
}

template <int D>
RL_DEVICE void join_warps(const DecodeWarp<D>* warps, int busy_warps, bf16* y, float* log_sums, int heads, int dim) {
  for (int i = 8 * threadIdx.x; i < heads * dim; i += 8 * blockDim.x) {
    const int head = i / dim;
    float top = Max::kNothing, mass = 0;
    Floats<8> values{};
#pragma unroll
    for (int warp = 0; warp < kWarps<D>; warp++)
      if (warp < busy_warps) top = fmaxf(top, warps[warp].result.top[head]);
#pragma unroll
    for (int warp = 0; warp < kWarps<D>; warp++) {
      if (warp >= busy_warps) break;
      const auto& result = warps[warp].result;
      const float factor = fast_exp2(result.top[head] - top);
      const Floats<8> share = load<8>(result.values[head] + i % dim);
      mass += factor * result.mass[head];
#pragma unroll
      for (int j = 0; j < 8; j++) values[j] += factor * share[j];
    }
    const float inverse = 1 / mass;
#pragma unroll
    for (int j = 0; j < 8; j++) values[j] *= inverse;
    store(y + i, values);
    if (log_sums && i == head * dim) log_sums[head] = top * kLn2 + logf(mass);
  }
}

// The grid is sequences × key heads × runs of 16 query heads within a group.
template <int D>
__global__ void __launch_bounds__(kThreads<D>, kResident<D>) paged_decode(const __grid_constant__ Decoding all) {
  admit_next_kernel();
  const PagedAttention& op = all.op;
  const int row = blockIdx.x, dim = op.heads.dim, group = op.heads.group(), warps = blockDim.x / kLanes;
  const int32_t position = *op.positions.row<int32_t>(row);
  const Fault fault = check_sequence(op, row, position, all.faults);
  const bool is_idle = fault.code || position < 0;
  const Keys<Pages> keys = keys_of(op, {row, 0, row, !is_idle}, blockIdx.y, is_idle ? 0 : position);
  const int cached_tiles = keys.context.tiles() - keys.skipped;
  DecodeShared<D>& shared = *shared_memory<DecodeShared<D>>();
  DecodeWarp<D>& mine = shared.warps[warp_index()];
  if (warp_index() < cached_tiles) copy_stage(mine.stage, keys.context.tile(keys.skipped + warp_index()), dim);
  for (int i = warps + threadIdx.x; i < min(cached_tiles, all.tiles_ahead); i += blockDim.x)
    prefetch(keys.context.tile(keys.skipped + i).keys.data, 2 * kPageTokens * dim * sizeof(bf16));

  if (all.rope.op.y)
    await_and_rotate(all.rope);
  else
    await_earlier_kernels();
  if (fault.code) return report(fault);
  const int count = min(kWarpRows, group - int(blockIdx.z) * kWarpRows);
  const int head = blockIdx.y * group + blockIdx.z * kWarpRows, column = head * dim;
  if (position < 0) return write_zeros(op, row, head, count);

  if (warp_index() == 0) copy_tile<kLanes>(shared.queries, {op.queries.row<bf16>(row) + column, dim, count}, dim);
  commit_copies();
  if (op.qkv && warp_index() == cached_tiles) copy_stage(mine.stage, keys.own.tile(0), dim);
  if (blockIdx.z == 0) keys.context.append(keys.own.all, 0);
  wait_copies<0>();
  __syncthreads();

  const int busy_warps = min(warps, keys.tiles());
  if (warp_index() < busy_warps) {
    Attended<D> attended;
    decode_tiles(attended, shared.queries, mine.stage, keys, dim, all.rate);
    attended.join_masses();
    attended.values.each([&](float value, Cell cell) {
      if (cell.row() >= count) return;
      mine.result.values[cell.row()][cell.column()] = value;
      if (cell.column() > 0) return;
      mine.result.top[cell.row()] = attended.top[cell.half()];
      mine.result.mass[cell.row()] = attended.mass[cell.half()];
    });
  }
  __syncthreads();
  join_warps(shared.warps, busy_warps, op.y.row<bf16>(row) + column,
             op.log_sums ? op.log_sums.row<float>(row) + head : nullptr, count, dim);
}

bool overlap(const Tensor& a, const Tensor& b) {
  return a.row<char>() < b.row<char>() + b.bytes() && b.row<char>() < a.row<char>() + a.bytes();
}

}  // namespace

bool can_fuse(const Rope& rope, const PagedAttention& op) {
  const Heads &a = rope.heads, &b = op.heads;
  // One block would otherwise write what another has yet to read.
  for (const Tensor* read : {&rope.qkv, &rope.positions, &rope.table, &rope.gains})
    if (overlap(*read, op.y) || overlap(*read, op.cache) || overlap(*read, op.log_sums)) return false;
  return is_decoding(op) && is_same(rope.y, op.qkv) && a.query == b.query && a.kv == b.kv && b.group() <= kWarpRows;
}

void add_steps(Plan& plan, const PagedAttention& op, const FusedRope& rope) {
  // What fits in the L2 cache beside the weights that are on their way.
  constexpr int64_t kBytesAhead = 24 << 20;
  const PagedFaults faults = paged_faults(plan, op);
  with_head_size(op.heads.dim, [&](auto size) {
    constexpr int D = std::min(decltype(size)::value, kMaxDecodingDim);
    Launch launch{grid_of(op.y.rows, op.heads.kv, ceil_div(op.heads.group(), kWarpRows)), kThreads<D>,
                  sizeof(DecodeShared<D>)};
    launch.leaves_room = true;
    // With many sequences, blocks have fewer warps, so that all of them run at once.
    while (launch.threads > kLanes && !plan.runs_at_once(paged_decode<D>, launch)) {
      launch.threads -= kLanes;
      launch.shared_bytes -= sizeof(DecodeWarp<D>);
    }
    for (const Tensor* early :
         {&op.positions, &op.sequences, &op.page_table, &op.cache, &rope.op.positions, &rope.op.table, &rope.op.gains})
      launch.reads_pending |= early->pending;
    const int64_t page_bytes = op.cache.cols * sizeof(bf16) * std::max<int64_t>(1, op.y.rows);
    plan.launch(paged_decode<D>, launch, Decoding{op, rope, faults, score_rate(op), int(kBytesAhead / page_bytes)});
  });
}

}  // namespace rl::gpu
