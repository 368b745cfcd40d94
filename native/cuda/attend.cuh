// What flat and paged attention share: a query's keys come as some context, and then the rows of its own segment or
// sequence, up to itself. They are taken in that order, 32 at a time, with a running softmax.
#pragma once

#include "tiles.cuh"

namespace rl::gpu {

// Turns a dot product into a power of two.
inline float score_rate(const Attending& op) { return kLog2E * op.scale; }

// Up to 32 keys and their values. The block's first query is `lead` positions after the first key.
struct KeyTile {
  HeadRows keys;
  bf16* values;
  int lead = 0, window = 0;

  RL_DEVICE HeadRows value_rows() const { return {values, keys.stride, keys.count}; }
  RL_DEVICE bool visible(int query, int key) const {
    return key < keys.count && unsigned(query + lead - key) < unsigned(window);
  }
  RL_DEVICE bool is_seen_by_warp(int first_query) const {
    return first_query + kWarpRows + lead > 0 && first_query + lead - keys.count + 1 < window;
  }

  // Sets the scores that a warp's queries do not see to −∞. Its rows are `kStep` positions apart.
  template <int kStep = 1> RL_DEVICE void mask(Scores& scores, int first_query) const {
    if (visible(first_query, kTileRows - 1) && visible(first_query + kStep * (kWarpRows - 1), 0)) return;
    scores.each([&](float& score, Cell cell) {
      if (!visible(first_query + kStep * cell.row(), cell.column())) score = -INFINITY;
    });
  }
};

// One head's keys and values in consecutive rows of `qkv`.
struct KeyRun {
  KeyTile all;

  RL_DEVICE KeyRun(const Tensor& qkv, const Heads& heads, int kv_head, int first_row, int count)
      : all{HeadRows::of(qkv, first_row, count, heads.key_column(kv_head)),
            qkv.row<bf16>(first_row) + heads.value_column(kv_head)} {}

  RL_DEVICE int tiles() const { return ceil_div(all.keys.count, kTileRows); }

  RL_DEVICE KeyTile tile(int index) const {
    const int64_t offset = index * kTileRows * all.keys.stride;
    return {{all.keys.data + offset, all.keys.stride, min(kTileRows, all.keys.count - index * kTileRows)},
            all.values + offset};
  }
};

// All that a block's queries see, the first of which is at `position`. The tiles before its window are left out.
// A context has `size()` positions in `tiles()` tiles, and `tile_of` and `start_of` turn one into the other.
template <class Context> struct Keys {
  Context context;
  KeyRun own;
  int position, window, skipped;

  RL_DEVICE Keys(const Attending& op, const Context& context, const KeyRun& own, int position)
      : context(context), own(own), position(position), window(op.window) {
    const int first = int(op.first_seen(position));
    skipped = first < context.size() ? context.tile_of(first) : context.tiles() + (first - context.size()) / kTileRows;
  }

  RL_DEVICE int tiles() const { return context.tiles() + own.tiles() - skipped; }

  RL_DEVICE KeyTile tile(int index) const {
    index += skipped;
    const int own_index = index - context.tiles();
    KeyTile tile = own_index < 0 ? context.tile(index) : own.tile(own_index);
    tile.lead = position - (own_index < 0 ? context.start_of(index) : context.size() + own_index * kTileRows);
    tile.window = window;
    return tile;
  }
};

// A block's rows: `count` of them from `offset` within the segment or sequence `index`. The count is below 1 if it is
// idle.
struct BlockRows {
  int index, offset, first, count;
};

// The last index in `[low, high)` that passes `test`, which `low` does, and no index does after one has failed.
template <class Test> RL_DEVICE int last_passing(int low, int high, Test test) {
  while (high - low > 1) {
    const int middle = low + (high - low) / 2;
    if (test(middle))
      low = middle;
    else
      high = middle;
  }
  return low;
}

// The host does not know the spans' lengths. Span s owns the blocks from `start / kRows + s`, which always leaves it
// enough, so a block finds its rows by a search and no table is built.
inline int64_t blocks_over(const Tensor& spans, int64_t rows, int block_rows) { return rows / block_rows + spans.rows; }

template <class Span> RL_DEVICE BlockRows find_rows(const Tensor& spans, int block_rows, int block) {
  const Span* all = spans.row<Span>();
  const auto blocks_past = [&](int s) { return block - (all[s].start / block_rows + s); };
  const int index = last_passing(0, int(spans.rows), [&](int s) { return blocks_past(s) >= 0; });
  const int offset = blocks_past(index) * block_rows;
  return {index, offset, all[index].start + offset, min(block_rows, all[index].length - offset)};
}

// Whether span `index` is not empty, follows the one before it, and, if it is the last, ends with the rows.
template <class Span> RL_DEVICE bool covers_its_rows(const Tensor& spans, int64_t index, int64_t rows) {
  const Span* span = spans.row<Span>() + index;
  const int64_t end = int64_t{span->start} + span->length;
  return span->length > 0 && span->start >= 0 &&
         span->start == (index == 0 ? 0 : int64_t{span[-1].start} + span[-1].length) &&
         (index + 1 == spans.rows ? end == rows : end < rows);
}

// A warp's running softmax over 16 queries. A lane has two rows, in which it sums its own columns' weights.
template <int D> struct Attended {
  // `top` may lag this far behind the largest power, so that the sums are seldom rescaled.
  static constexpr float kSlack = 8;
  Sums<D> values;
  float top[2] = {Max::kNothing, Max::kNothing}, mass[2] = {};

  // Turns masked dot products into weights, relative to `top`.
  RL_DEVICE void weigh(Scores& scores, float rate) {
    float new_top[2] = {Max::kNothing, Max::kNothing};
    scores.each([&](float score, Cell cell) { new_top[cell.half()] = fmaxf(new_top[cell.half()], score); });
#pragma unroll
    for (int half = 0; half < 2; half++) new_top[half] = fmaxf(top[half], warp_reduce<Max>(new_top[half], 4) * rate);
    if (__ballot_sync(kAllLanes, new_top[0] > top[0] + kSlack || new_top[1] > top[1] + kSlack)) {
      const float factor[2] = {fast_exp2(top[0] - new_top[0]), fast_exp2(top[1] - new_top[1])};
      values.each([&](float& value, Cell cell) { value *= factor[cell.half()]; });
#pragma unroll
      for (int half = 0; half < 2; half++) {
        top[half] = new_top[half];
        mass[half] *= factor[half];
      }
    }
    scores.each([&](float& score, Cell cell) {
      score = fast_exp2(score * rate - top[cell.half()]);
      mass[cell.half()] += score;
    });
  }

  RL_DEVICE void join_masses() {
    mass[0] = warp_reduce<Sum>(mass[0], 4);
    mass[1] = warp_reduce<Sum>(mass[1], 4);
  }
};

template <int D> struct KeyStage {
  TileRow<D> keys[kTileRows], values[kTileRows];
};

// Calls `use(tile, stage)` in each warp that has one of the block's `count` queries, for the key tiles that it can see.
template <int D, class Context, class Use>
RL_DEVICE void stream_keys(KeyStage<D> (&stages)[kStages<D>], const Keys<Context>& keys, int dim, int count, Use use) {
  const int first_query = warp_index() * kWarpRows;
  stream_tiles<D>(
      keys.tiles(),
      [&](int i) {
        const KeyTile tile = keys.tile(i);
        copy_tile<kThreads<D>>(stages[i % kStages<D>].keys, tile.keys, dim);
        copy_tile<kThreads<D>>(stages[i % kStages<D>].values, tile.value_rows(), dim);
      },
      [&](int i) {
        const KeyTile tile = keys.tile(i);
        if (first_query < count && tile.is_seen_by_warp(first_query)) use(tile, stages[i % kStages<D>]);
      });
}

template <int D> struct AttendShared {
  TileRow<D> queries[kBlockRows<D>];
  KeyStage<D> stages[kStages<D>];
};

// Attention for a block's rows in one query head. Writes `y`, and `log_sums` if it is given.
template <int D, class Context>
RL_DEVICE void attend(const Attending& op, int head, float rate, const BlockRows& rows, const Keys<Context>& keys) {
  const Heads& heads = op.heads;
  AttendShared<D>& shared = *shared_memory<AttendShared<D>>();
  const int column = head * heads.dim, first_query = warp_index() * kWarpRows, slice = first_sum_column<D>();
  copy_tile<kThreads<D>>(shared.queries, HeadRows::of(op.queries, rows.first, rows.count, column), heads.dim);
  Attended<kSumCols<D>> attended;
  stream_keys(shared.stages, keys, heads.dim, rows.count, [&](const KeyTile& tile, const KeyStage<D>& stage) {
    Scores scores = dot_rows(shared.queries + first_query, stage.keys);
    tile.mask(scores, first_query);
    attended.weigh(scores, rate);
    add_weighted_rows(attended.values, scores, stage.values, slice);
  });
  if (first_query >= rows.count) return;
  attended.join_masses();
  const float inverse[2] = {1 / attended.mass[0], 1 / attended.mass[1]};
  attended.values.each([&](float& value, Cell cell) { value *= inverse[cell.half()]; });
  attended.values.write(HeadRows::of(op.y, rows.first, rows.count, column + slice), heads.dim - slice);
#pragma unroll
  for (int half = 0; half < 2; half++) {
    const int row = first_query + 8 * half + quad_index();
    if (op.log_sums && slice == 0 && row < rows.count && quad_lane() == 0)
      op.log_sums.row<float>(rows.first + row)[head] = attended.top[half] * kLn2 + logf(attended.mass[half]);
  }
}

}  // namespace rl::gpu
