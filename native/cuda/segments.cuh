// The work of flat attention. The host does not know the segments, so a small kernel checks them and deals their rows
// to blocks.
#pragma once

#include "attend.cuh"

namespace rl::gpu {

// A block's rows, and what they attend to.
struct alignas(16) FlatBlock {
  BlockRows rows;
  // The ancestors, outermost first. One that is absent has no rows.
  int outer_start, outer_length, inner_start, inner_length;
  // The rows from `rows.first` that see these: the rest of the segment and its descendants, or fewer in a window.
  int queries;
  // Where a block of keys has too many queries, they are cut into this many pieces. Otherwise 0.
  int pieces;

  RL_DEVICE int position() const { return outer_length + inner_length + rows.offset; }
};

// Queries `first…first + count` of a block of keys. A block's pieces are neighbours, in order. The count is 0 if idle.
struct alignas(16) Piece {
  int block, first, count;
};

struct FlatWork {
  FlatBlock* blocks;
  Piece* pieces;
  int block_rows, block_count, piece_count;
};

// If the segments are bad, the run fails and every block is idle.
FlatWork add_flat_work(Plan& plan, const FlatAttention& op, int block_rows, int piece_count);

struct Ancestors {
  KeyRun outer, inner;

  RL_DEVICE int size() const { return outer.all.keys.count + inner.all.keys.count; }
  RL_DEVICE int tiles() const { return outer.tiles() + inner.tiles(); }
  RL_DEVICE int tile_of(int position) const { return int(cache_cell(position, outer.all.keys.count) / kTileRows); }
  RL_DEVICE int start_of(int index) const { return position_of_cell(index * kTileRows, outer.all.keys.count); }
  RL_DEVICE KeyTile tile(int index) const {
    return index < outer.tiles() ? outer.tile(index) : inner.tile(index - outer.tiles());
  }
};

RL_DEVICE Keys<Ancestors> keys_of(const FlatAttention& op, const FlatBlock& block, int head) {
  const auto run = [&](int start, int count) {
    return KeyRun(op.qkv, op.heads, head / op.heads.group(), start, count);
  };
  const BlockRows& rows = block.rows;
  return {op,
          {run(block.outer_start, block.outer_length), run(block.inner_start, block.inner_length)},
          run(rows.first - rows.offset, rows.offset + rows.count),
          block.position()};
}

}  // namespace rl::gpu
