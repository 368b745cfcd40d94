// attentionBackward. For the queries' gradient, a block takes 64 rows of a segment in one query head, as going forward.
// For the keys' and values' gradients, a block takes 64 rows in one key head, through each query head of its group in
// turn, and within it through every row that sees them. A parent's many rows are cut into pieces, whose fp32 sums a
// last kernel adds in order. So each result has one owner, and nothing is added atomically.
//
// Probabilities and their gradients are rounded to bf16 as operands. Sums are fp32, and are rounded once.
#include "cuda/segments.cuh"

namespace rl::gpu {
namespace {

// What a query's softmax needs in the backward pass: its log-sum in base two, and `dy·y`, the mean gradient to its
// probabilities.
struct alignas(8) QueryTerms {
  float log_sum, mean;

  RL_DEVICE float probability(float dot, float rate) const { return fast_exp2(dot * rate - log_sum); }
};

struct Backward {
  AttentionBackward op;
  FlatWork work;
  float rate;
  // `[heads, T]`.
  QueryTerms* terms;
  // `[T]`, with a window: each row's position.
  int* positions;
  // `[pieces, kvHeads, 2, block rows, D]`: the keys' sums and then the values'.
  float* piece_sums;
};

// By the four lanes of a quad. A row that is not `real` gets zeros.
template <int D> RL_DEVICE QueryTerms terms_of(const AttentionBackward& op, int row, int head, bool real) {
  float mean = 0;
#pragma unroll
  for (int first = 0; first < D; first += 32) {
    const int i = first + quad_lane() * 8, column = head * op.heads.dim + min(i, op.heads.dim - 8);
    const Floats<8> y = load<8>(op.y.row<bf16>(row) + column), dy = load<8>(op.dy.row<bf16>(row) + column);
    float dot = 0;
#pragma unroll
    for (int j = 0; j < 8; j++) dot += y[j] * dy[j];
    mean += real && i < op.heads.dim ? dot : 0;
  }
  return {real ? op.log_sums.row<float>(row)[head] * kLog2E : 0, warp_reduce<Sum>(mean, 4)};
}

template <int D> struct QueryGradientShared {
  TileRow<D> queries[kBlockRows<D>], dy[kBlockRows<D>];
  KeyStage<D> stages[kStages<D>];
};

template <int D>
__global__ void __launch_bounds__(kThreads<D>, kResident<D>) query_gradients(const __grid_constant__ Backward all) {
  take_turn();
  const AttentionBackward& op = all.op;
  const FlatBlock block = all.work.blocks[blockIdx.x / op.heads.query];
  const BlockRows& rows = block.rows;
  if (rows.count <= 0) return;
  auto& shared = *shared_memory<QueryGradientShared<D>>();
  const int head = blockIdx.x % op.heads.query, dim = op.heads.dim, first_query = warp_index() * kWarpRows;
  const int slice = first_sum_column<D>();
  copy_tile<kThreads<D>>(shared.queries, HeadRows::of(op.queries, rows.first, rows.count, head * dim), dim);
  copy_tile<kThreads<D>>(shared.dy, HeadRows::of(op.dy, rows.first, rows.count, head * dim), dim);
  QueryTerms terms[2];
#pragma unroll
  for (int half = 0; half < 2; half++) {
    const int row = first_query + 8 * half + quad_index();
    terms[half] = terms_of<D>(op, rows.first + min(row, rows.count - 1), head, row < rows.count);
  }
#pragma unroll
  for (int half = 0; half < 2; half++) {
    const int row = first_query + 8 * half + quad_index();
    if (row >= rows.count || quad_lane() > 0 || slice > 0) continue;
    all.terms[head * op.qkv.rows + rows.first + row] = terms[half];
    if (all.positions && head == 0) all.positions[rows.first + row] = block.position() + row;
  }

  Sums<kSumCols<D>> d_queries;
  const auto add_tile = [&](const KeyTile& tile, const KeyStage<D>& stage) {
    Scores scores = dot_rows(shared.queries + first_query, stage.keys);
    Scores d_weights = dot_rows(shared.dy + first_query, stage.values);
    tile.mask(scores, first_query);
    scores.each([&](float& score, Cell cell) {
      const QueryTerms& term = terms[cell.half()];
      score = term.probability(score, all.rate) * (d_weights[cell] - term.mean);
    });
    add_weighted_rows(d_queries, scores, stage.keys, slice);
  };
  stream_keys(shared.stages, keys_of(op, block, head), dim, rows.count, add_tile);
  d_queries.each([&](float& value, Cell) { value *= all.rate * kLn2; });
  d_queries.write(HeadRows::of(op.d_queries, rows.first, rows.count, head * dim + slice), dim - slice);
}

template <int D> struct KeyGradientShared {
  TileRow<D> keys[kBlockRows<D>], values[kBlockRows<D>];
  struct {
    TileRow<D> queries[kTileRows], dy[kTileRows];
  } stages[kStages<D>];
};

// Two sets of sums must fit in registers, so large heads are done in slices of columns.
template <int D> constexpr int kSliceCols = D > 128 ? 128 : D;
// An alias of this array would crash CUDA 12.4's compiler.
template <int D> struct PieceSums {
  float at[2][kBlockRows<D>][D];
};

// The grid's x counts key heads within pieces, and then within blocks, so the longest work comes first. Its y counts
// slices.
template <int D> __global__ void __launch_bounds__(kThreads<D>) key_gradients(const __grid_constant__ Backward all) {
  take_turn();
  const AttentionBackward& op = all.op;
  const Heads& heads = op.heads;
  const int kv_head = blockIdx.x % heads.kv, item = blockIdx.x / heads.kv;
  const bool is_piece = item < all.work.piece_count;
  Piece piece = is_piece ? all.work.pieces[item] : Piece{item - all.work.piece_count, 0, 0};
  const FlatBlock block = all.work.blocks[piece.block];
  const BlockRows& rows = block.rows;
  if (!is_piece && block.pieces == 0) piece.count = block.queries;
  if (rows.count <= 0 || piece.count == 0) return;

  auto& shared = *shared_memory<KeyGradientShared<D>>();
  const int first_key = warp_index() * kWarpRows, first_column = blockIdx.y * kSliceCols<D>;
  const KeyTile own = KeyRun(op.qkv, heads, kv_head, rows.first, rows.count).all;
  copy_tile<kThreads<D>>(shared.keys, own.keys, heads.dim);
  copy_tile<kThreads<D>>(shared.values, own.value_rows(), heads.dim);

  // Descendants directly follow their ancestor, so the queries are one run of rows. They are counted from the first
  // key.
  const int end = piece.first + piece.count;
  struct Place {
    int head, first;
  } copied{kv_head * heads.group(), piece.first}, used = copied;
  const auto advance = [&](Place& place) {
    const Place now = place;
    place = now.first + kTileRows < end ? Place{now.head, now.first + kTileRows} : Place{now.head + 1, piece.first};
    return now;
  };
  Sums<kSliceCols<D>> d_keys, d_values;
  stream_tiles<D>(
      ceil_div(piece.count, kTileRows) * heads.group(),
      [&](int i) {
        const Place at = advance(copied);
        const int row = rows.first + at.first, column = at.head * heads.dim;
        auto& stage = shared.stages[i % kStages<D>];
        copy_tile<kThreads<D>>(stage.queries, HeadRows::of(op.queries, row, end - at.first, column), heads.dim);
        copy_tile<kThreads<D>>(stage.dy, HeadRows::of(op.dy, row, end - at.first, column), heads.dim);
      },
      [&](int i) {
        const Place at = advance(used);
        const int first = at.first;
        if (first_key >= rows.count || first_key >= first + kTileRows) return;
        // Each lane has one query's distance from the warp's first key.
        int distance = 0;
        if (all.positions) {
          distance = all.positions[rows.first + min(first + lane_index(), end - 1)] - block.position() - first_key;
          if (!__ballot_sync(kAllLanes, distance - kWarpRows + 1 < op.window)) return;
        }
        const auto& stage = shared.stages[i % kStages<D>];
        const QueryTerms* head_terms = all.terms + at.head * op.qkv.rows + rows.first;
        // Asked for before the products, which hide the wait.
        QueryTerms terms[kTileRows / 4];
        Scores().each([&](float, Cell cell) {
          if (cell.half() == 0) terms[cell.slot()] = head_terms[min(first + cell.column(), end - 1)];
        });
        Scores weights = dot_rows(shared.keys + first_key, stage.queries);
        Scores d_scores = dot_rows(shared.values + first_key, stage.dy);
        if (first_key + kWarpRows > first || first + kTileRows > end) {
          weights.each([&](float& weight, Cell cell) {
            const int query = first + cell.column();
            if (first_key + cell.row() > query || query >= end) weight = -INFINITY;
          });
        }
        if (all.positions) {
          weights.each([&](float& weight, Cell cell) {
            if (__shfl_sync(kAllLanes, distance, cell.column()) - cell.row() >= op.window) weight = -INFINITY;
          });
        }
        weights.each([&](float& weight, Cell cell) {
          const QueryTerms& term = terms[cell.slot()];
          weight = term.probability(weight, all.rate);
          d_scores[cell] = weight * (d_scores[cell] - term.mean);
        });
        add_weighted_rows(d_values, weights, stage.dy, first_column);
        add_weighted_rows(d_keys, d_scores, stage.queries, first_column);
      });
  d_keys.each([&](float& value, Cell) { value *= all.rate * kLn2; });
  if (is_piece) {
    PieceSums<D>& sums = reinterpret_cast<PieceSums<D>*>(all.piece_sums)[blockIdx.x];
    d_keys.keep(&sums.at[0][0][first_column], D, rows.count);
    return d_values.keep(&sums.at[1][0][first_column], D, rows.count);
  }
  const auto rows_at = [&](int64_t column) {
    return HeadRows::of(op.d_qkv, rows.first, rows.count, column + first_column);
  };
  if (op.accumulate) {
    d_keys.add(rows_at(heads.key_column(kv_head)), heads.dim - first_column);
    d_values.add(rows_at(heads.value_column(kv_head)), heads.dim - first_column);
  }
  d_keys.write(rows_at(heads.key_column(kv_head)), heads.dim - first_column);
  d_values.write(rows_at(heads.value_column(kv_head)), heads.dim - first_column);
}

// The grid's x counts key heads within pieces, and only a block's first piece has work. A thread takes 8 columns.
template <int D> __global__ void join_pieces(const __grid_constant__ Backward all) {
  take_turn();
  const Heads& heads = all.op.heads;
  const Piece piece = all.work.pieces[blockIdx.x / heads.kv];
  if (piece.count == 0 || piece.first > 0) return;
  const FlatBlock block = all.work.blocks[piece.block];
  const int i = 8 * (blockIdx.y * blockDim.x + threadIdx.x), kv_head = blockIdx.x % heads.kv;
  const int column = i % D, row = i / D % kBlockRows<D>, kind = i / D / kBlockRows<D>;
  if (row >= block.rows.count || column >= heads.dim) return;
  const auto* sums = reinterpret_cast<const PieceSums<D>*>(all.piece_sums) + blockIdx.x;
  const int64_t first = kind == 0 ? heads.key_column(kv_head) : heads.value_column(kv_head);
  bf16* to = all.op.d_qkv.row<bf16>(block.rows.first + row) + first + column;
  Floats<8> total = all.op.accumulate ? load<8>(to) : Floats<8>{};
#pragma unroll 4
  for (int p = 0; p < block.pieces; p++) {
    const Floats<8> share = load<8>(&sums[p * heads.kv].at[kind][row][column]);
#pragma unroll
    for (int j = 0; j < 8; j++) total[j] += share[j];
  }
  store(to, total);
}

}  // namespace

void add_steps(Plan& plan, const AttentionBackward& op) {
  constexpr int64_t kPieceBytes = 40 << 20, kMostPieces = 128;
  const Heads& heads = op.heads;
  with_head_size(heads.dim, [&](auto size) {
    constexpr int D = decltype(size)::value;
    constexpr int kFloats = sizeof(PieceSums<D>) / sizeof(float);
    const int64_t pieces =
        std::min({kPieceBytes / int64_t(heads.kv * sizeof(PieceSums<D>)), kMostPieces, op.qkv.rows / kBlockRows<D>});
    const FlatWork work = add_flat_work(plan, op, kBlockRows<D>, int(pieces));
    const Backward all{op,
                       work,
                       score_rate(op),
                       plan.scratch<QueryTerms>(op.qkv.rows * heads.query),
                       op.window < op.qkv.rows ? plan.scratch<int>(op.qkv.rows) : nullptr,
                       plan.scratch<float>(pieces * heads.kv * kFloats)};
    const int64_t blocks = work.block_count;
    plan.launch(query_gradients<D>,
                {grid_of(blocks * heads.query, 1, D / kSumCols<D>), kThreads<D>, sizeof(QueryGradientShared<D>)}, all);
    plan.launch(key_gradients<D>,
                {grid_of((pieces + blocks) * heads.kv, D / kSliceCols<D>), kThreads<D>, sizeof(KeyGradientShared<D>)},
                all);
    plan.launch(join_pieces<D>, {grid_of(pieces * heads.kv, kFloats / 8 / 512), 512}, all);
  });
}

}  // namespace rl::gpu
