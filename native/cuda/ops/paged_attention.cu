// pagedAttention over `qkv [T, (heads + 2·kvHeads)·headDim]`. A page of the cache is `[kvHeads, 2, 32, headDim]`: each
// head's keys and then its values. Earlier positions are read from the cache, a page per tile, and this run's own from
// `qkv`, so one kernel can both store and attend. Unwritten cells are never read.
//
// Prefill is the flat attention kernel with pages for a parent. In decoding, a block takes one sequence and key head,
// with the group's query heads as the rows of a tile, so the cache is read once. Warp w takes tiles w, w + 4, … in
// order, and the warps are then added in order. Sequences of a group are neighbouring blocks, which finds their shared
// prompt in L2.
//
// Probabilities are rounded to bf16 as operands. Sums are fp32, and are rounded once.
#include "cuda/attend.cuh"

namespace rl::gpu {
namespace {

static_assert(kPageTokens == kTileRows);

struct PagedFaults {
  Fault sequences, positions, pages;
};

// Whether a sequence's rows, positions and pages are in range. Every warp that asks gets the same answer.
RL_DEVICE bool check_sequence(const PagedAttention& op, int index, int32_t first_position, const PagedFaults& faults) {
  const Sequence sequence = op.sequences.row<Sequence>()[index];
  const auto passes = [](bool good, const Fault& fault) {
    if (!good) report(fault);
    return __ballot_sync(kAllLanes, !good) == 0;
  };
  if (!passes(covers_its_rows<Sequence>(op.sequences, index, op.qkv.rows) && sequence.prefix_length >= 0,
              faults.sequences))
    return false;
  if (first_position == -1 && sequence.length == 1) return true;

  const int64_t last_slot =
      cache_cell(int64_t{first_position} + sequence.length - 1, sequence.prefix_length) / kPageTokens;
  bool good = first_position >= 0 && last_slot < op.page_table.cols;
#pragma unroll 1
  for (int i = 1 + lane_index(); i < sequence.length; i += kLanes)
    good &= *op.positions.row<int32_t>(sequence.start + i) == int64_t{first_position} + i;
  if (!passes(good, faults.positions)) return false;

#pragma unroll 1
  for (int slot = lane_index(); slot <= last_slot; slot += kLanes) {
    const int32_t page = op.page_table.row<int32_t>(index)[slot];
    good &= page >= 0 && page < op.cache.rows;
  }
  return passes(good, faults.pages);
}

// One sequence's pages in one key head. Its tiles are the positions below `cached`.
struct Pages {
  bf16* head;
  const int32_t* table;
  int64_t page_stride, cells;
  int dim, prefix_length, cached;

  RL_DEVICE Pages(const PagedAttention& op, int index, int kv_head, int first_position)
      : head(op.cache.row<bf16>() + kv_head * 2 * kPageTokens * op.heads.dim),
        table(op.page_table.row<int32_t>(index)),
        page_stride(op.cache.cols),
        dim(op.heads.dim),
        prefix_length(op.sequences.row<Sequence>()[index].prefix_length),
        cached(first_position) {
    cells = cached == 0 ? 0 : cache_cell(cached - 1, prefix_length) + 1;
  }

  RL_DEVICE int tiles() const { return int(ceil_div(cells, kPageTokens)); }

  RL_DEVICE KeyTile tile(int slot) const {
    const int64_t first = int64_t{slot} * kPageTokens, end = first < prefix_length ? min(cached, prefix_length) : cells;
    bf16* keys = head + table[slot] * page_stride;
    return {{keys, dim, int(min(end - first, int64_t{kPageTokens}))}, keys + kPageTokens * dim};
  }

  // By the block: stores rows `first…` of `own`, whose row 0 is at position `cached`.
  RL_DEVICE void append(const KeyTile& own, int first) const {
    const int per_row = dim / 8;
    for (int i = threadIdx.x; i < (own.keys.count - first) * per_row; i += blockDim.x) {
      const int row = first + i / per_row, column = i % per_row * 8;
      const int64_t cell = cache_cell(cached + row, prefix_length), from = row * own.keys.stride + column;
      const KeyTile page = tile(int(cell / kPageTokens));
      const int to = int(cell % kPageTokens) * dim + column;
      const uint4 key = *reinterpret_cast<const uint4*>(own.keys.data + from);
      const uint4 value = *reinterpret_cast<const uint4*>(own.values + from);
      *reinterpret_cast<uint4*>(page.keys.data + to) = key;
      *reinterpret_cast<uint4*>(page.values + to) = value;
    }
  }
};

// By the block, for a masked row.
RL_DEVICE void write_zeros(bf16* to, int count) {
  for (int i = threadIdx.x * 8; i < count; i += blockDim.x * 8) store(to + i, Floats<8>{});
}

__global__ void check_sequences(const PagedAttention op, PagedFaults faults) {
  const int32_t start = op.sequences.row<Sequence>()[blockIdx.x].start;
  check_sequence(op, blockIdx.x, start >= 0 && start < op.qkv.rows ? *op.positions.row<int32_t>(start) : -1, faults);
}

template <int D>
__global__ void __launch_bounds__(kThreads<D>, kResident<D>)
    paged_prefill(const PagedAttention op, float rate, Fault checked) {
  if (has_failed(checked)) return;
  const BlockRows rows = find_rows<kBlockRows<D>, Sequence>(op.sequences);
  if (rows.count <= 0) return;
  const int start = rows.first - rows.offset, kv_head = blockIdx.y / op.heads.group();
  const int32_t first_position = *op.positions.row<int32_t>(start);
  if (first_position < 0) return write_zeros(op.y.row<bf16>(start) + blockIdx.y * op.heads.dim, op.heads.dim);
  const Keys<Pages> keys{Pages(op, rows.index, kv_head, first_position),
                         KeyRun(op.qkv, op.heads, kv_head, start, rows.offset + rows.count), rows.offset};
  if (blockIdx.y % op.heads.group() == 0) keys.context.append(keys.own.all, rows.offset);
  attend<D>(op.heads, rate, op.qkv, rows, keys, op.y, Tensor());
}

template <int D> struct DecodeShared {
  struct Result {
    float values[kWarpRows][D], top[kWarpRows], mass[kWarpRows];
  };

  TileRow<D> queries[kWarpRows];
  union {
    KeyStage<D> stage;
    Result result;
  } warps[kWarps<D>];
};

// One warp's tiles. It has one stage, and refills the keys while it uses the values and the other way round, so a copy
// is always in flight. The first tile's two groups of copies have been started.
template <int D>
RL_DEVICE void decode_tiles(Attended<D>& attended, const TileRow<D>* queries, KeyStage<D>& stage,
                            const Keys<Pages>& keys, int dim, float rate) {
  const int tiles = keys.tiles();
  for (int i = warp_index(); i < tiles; i += kWarps<D>) {
    const bool more = i + kWarps<D> < tiles;
    const KeyTile tile = keys.tile(i), next = keys.tile(more ? i + kWarps<D> : i);
    wait_copies<1>();
    __syncwarp();
    Scores scores = dot_rows(queries, stage.keys);
    __syncwarp();
    if (more) copy_tile<kLanes>(stage.keys, next.keys, dim);
    commit_copies();
    attended.weigh(scores, tile, 0, rate);
    wait_copies<1>();
    __syncwarp();
    add_weighted_rows(attended.values, scores, stage.values);
    __syncwarp();
    if (more) copy_tile<kLanes>(stage.values, next.value_rows(), dim);
    commit_copies();
  }
}

// The grid is sequences × key heads × runs of 16 query heads within a group.
template <int D>
__global__ void __launch_bounds__(kThreads<D>, kResident<D>)
    paged_decode(const PagedAttention op, float rate, PagedFaults faults) {
  const int row = blockIdx.x, dim = op.heads.dim, group = op.heads.group();
  const int32_t position = *op.positions.row<int32_t>(row);
  if (!check_sequence(op, row, position, faults)) return;
  const int count = min(kWarpRows, group - int(blockIdx.z) * kWarpRows);
  const int column = (blockIdx.y * group + blockIdx.z * kWarpRows) * dim;
  bf16* y = op.y.row<bf16>(row) + column;
  if (position < 0) return write_zeros(y, count * dim);

  DecodeShared<D>& shared = *shared_memory<DecodeShared<D>>();
  auto& mine = shared.warps[warp_index()];
  const Keys<Pages> keys{Pages(op, row, blockIdx.y, position), KeyRun(op.qkv, op.heads, blockIdx.y, row, 1), 0};
  const int busy_warps = min(kWarps<D>, keys.tiles());
  const bool busy = warp_index() < busy_warps;
  const KeyTile first = keys.tile(busy ? warp_index() : 0);
  copy_tile<kThreads<D>>(shared.queries, {op.qkv.row<bf16>(row) + column, dim, count}, dim);
  commit_copies();
  if (busy) copy_tile<kLanes>(mine.stage.keys, first.keys, dim);
  commit_copies();
  if (busy) copy_tile<kLanes>(mine.stage.values, first.value_rows(), dim);
  commit_copies();
  if (blockIdx.z == 0) keys.context.append(keys.own.all, 0);
  wait_copies<2>();
  __syncthreads();

  if (busy) {
    Attended<D> attended;
    decode_tiles(attended, shared.queries, mine.stage, keys, dim, rate);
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

  for (int i = threadIdx.x; i < count * dim; i += kThreads<D>) {
    const int head = i / dim;
    float top = Max::kNothing, mass = 0, value = 0;
#pragma unroll 1
    for (int warp = 0; warp < busy_warps; warp++) top = fmaxf(top, shared.warps[warp].result.top[head]);
#pragma unroll 1
    for (int warp = 0; warp < busy_warps; warp++) {
      const auto& result = shared.warps[warp].result;
      const float factor = fast_exp2(result.top[head] - top);
      mass += factor * result.mass[head];
      value += factor * result.values[head][i % dim];
    }
    store_as(y + i, value / mass);
  }
}

}  // namespace

void add_steps(Plan& plan, const PagedAttention& op) {
  constexpr const char* kBadSequences = "sequences must cover the rows in order, with no negative prefix length";
  require_bf16(op.qkv);
  require(op.sequences.rows > 0 || op.qkv.rows == 0, kBadSequences);
  const PagedFaults faults{plan.fault(kBadSequences),
                           plan.fault("a sequence's positions must be consecutive, and within its page table"),
                           plan.fault("a page is out of range")};
  with_head_size(op.heads.dim, [&](auto size) {
    constexpr int D = decltype(size)::value;
    if (op.sequences.rows == op.qkv.rows) {
      const dim3 grid = grid_of(op.qkv.rows, op.heads.kv, ceil_div(op.heads.group(), kWarpRows));
      plan.launch(paged_decode<D>, {grid, kThreads<D>, sizeof(DecodeShared<D>)}, op, score_rate(op.heads), faults);
    } else {
      const dim3 grid = grid_of(blocks_over(op.sequences, op.qkv.rows, kBlockRows<D>), op.heads.query);
      plan.launch(check_sequences, {grid_of(op.sequences.rows), kLanes}, op, faults);
      plan.launch(paged_prefill<D>, {grid, kThreads<D>, sizeof(AttendShared<D>)}, op, score_rate(op.heads),
                  faults.sequences);
    }
  });
}

}  // namespace rl::gpu
