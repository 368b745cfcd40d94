// Checks flat attention's segments, and lists its blocks and pieces. It is a single block.
#include "cuda/segments.cuh"

namespace rl::gpu {
namespace {

constexpr int kListThreads = 512;
// Fewer queries than this are not worth a piece.
constexpr int kLeastPiece = 16 * kTileRows;

struct Family {
  const Segment* all;

  // −1 for none, and for a parent that is out of range.
  RL_DEVICE int parent(int s) const { return s >= 0 && all[s].parent >= 0 && all[s].parent < s ? all[s].parent : -1; }
  RL_DEVICE bool descends(int s, int from) const { return parent(s) == from || parent(parent(s)) == from; }
  RL_DEVICE Segment at(int s) const { return s < 0 ? Segment{} : all[s]; }

  RL_DEVICE bool is_in_place(int s) const {
    const int own = parent(s);
    return own == all[s].parent && (own < 0 || own == s - 1 || descends(s - 1, own)) && parent(parent(own)) < 0;
  }
};

// Only a parent's keys are seen by enough rows to hold the other blocks up.
RL_DEVICE int pieces_of(const FlatAttention& op, const FlatBlock& block, int size) {
  if (block.rows.count <= 0 || block.queries <= size) return 0;
  const bool is_parent = block.queries > op.segments.row<Segment>()[block.rows.index].length;
  return is_parent ? ceil_div(block.queries, size) : 0;
}

struct ListShared {
  // A reduction for the faults, and one for each size of piece that is tried.
  int slots[32][kLanes];
  int placed;
};

__global__ void __launch_bounds__(kListThreads, 1)
    list_work(const FlatAttention op, FlatWork work, Fault bad_segments) {
  take_turn();
  ListShared& shared = *shared_memory<ListShared>();
  if (threadIdx.x == 0) shared.placed = 0;
  const Family family{op.segments.row<Segment>()};
  const int count = int(op.segments.rows);
  bool bad = false;
  for_columns<1>(
      count, [&](int s) { bad |= !covers_its_rows<Segment>(op.segments, s, op.qkv.rows) || !family.is_in_place(s); });
  bad = block_reduce<Sum>(int{bad}, shared.slots[0]) > 0;
  if (bad) report(bad_segments);

  for_columns<1>(work.block_count, [&](int b) {
    work.blocks[b] = {};
    if (bad) return;
    const BlockRows rows = find_rows<Segment>(op.segments, work.block_rows, b);
    const int parent = family.parent(rows.index);
    const Segment inner = family.at(parent), outer = family.at(family.parent(parent));
    const Segment last =
        family.at(last_passing(rows.index, count, [&](int s) { return family.descends(s, rows.index); }));
    const int64_t reach = int64_t{rows.count} - 1 + op.window;
    const bool ends_within = rows.offset + reach <= family.at(rows.index).length;
    const int queries = ends_within ? int(reach) : last.start + last.length - rows.first;
    work.blocks[b] = {rows, outer.start, outer.length, inner.start, inner.length, queries, 0};
  });
  if (work.piece_count == 0) return;

  for_columns<1>(work.piece_count, [&](int p) { work.pieces[p] = {}; });
  int size = kLeastPiece;
  for (int round = 1;; round++, size *= 2) {
    int mine = 0;
    for_columns<1>(work.block_count, [&](int b) { mine += pieces_of(op, work.blocks[b], size); });
    if (block_reduce<Sum>(mine, shared.slots[round]) <= work.piece_count) break;
  }
  // Where a block's pieces land varies from run to run, and changes no result.
  for_columns<1>(work.block_count, [&](int b) {
    FlatBlock& block = work.blocks[b];
    block.pieces = pieces_of(op, block, size);
    if (block.pieces == 0) return;
    Piece* pieces = work.pieces + atomicAdd(&shared.placed, block.pieces);
    for (int p = 0; p < block.pieces; p++) pieces[p] = {b, p * size, min(size, block.queries - p * size)};
  });
}

}  // namespace

FlatWork add_flat_work(Plan& plan, const FlatAttention& op, int block_rows, int piece_count) {
  constexpr const char* kBadSegments =
      "segments must cover the rows in order, with at most two ancestors each, and descendants right after their own";
  require_bf16(op.qkv);
  require(op.segments.rows > 0 || op.qkv.rows == 0, kBadSegments);
  const int64_t blocks = blocks_over(op.segments, op.qkv.rows, block_rows);
  const FlatWork work{plan.scratch<FlatBlock>(blocks), plan.scratch<Piece>(piece_count), block_rows, int(blocks),
                      piece_count};
  // With two warps or more, each reduction is also a barrier.
  const int threads = std::max(2 * kLanes, threads_for(blocks, kListThreads));
  plan.launch(list_work, {grid_of(blocks > 0), threads, sizeof(ListShared)}, op, work, plan.fault(kBadSegments));
  return work;
}

}  // namespace rl::gpu
