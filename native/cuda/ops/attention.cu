// attention and attentionBackward over `qkv [T, (heads + 2·kvHeads)·headDim]`. No score is ever stored.
//
// Forward, and for the queries' gradient, a block takes 64 rows of a segment in one query head, through the parent's
// keys and then its own, in order. For the keys' and values' gradients, a block takes 64 rows in one key head, through
// each query head of its group in turn, and within it through every row that sees them, children included. So each
// result has one owner, and nothing is added atomically.
//
// Probabilities and their gradients are rounded to bf16 as operands. Sums are fp32, and are rounded once.
#include "cuda/attend.cuh"

namespace rl::gpu {
namespace {

__global__ void check_segments(const FlatAttention op, Fault bad_segments) {
  const Segment* all = op.segments.row<Segment>();
  for_columns<1>(op.segments.rows, [&](int64_t s) {
    const int32_t parent = all[s].parent;
    const bool follows_family =
        parent >= 0 && parent < s && all[parent].parent == -1 && (parent == s - 1 || all[s - 1].parent == parent);
    if (!covers_its_rows<Segment>(op.segments, s, op.qkv.rows) || !(parent == -1 || follows_family))
      report(bad_segments);
  });
}

RL_DEVICE Keys<KeyRun> keys_of(const FlatAttention& op, const BlockRows& rows) {
  const Segment* all = op.segments.row<Segment>();
  const Segment own = all[rows.index], parent = own.parent < 0 ? Segment{} : all[own.parent];
  const int kv_head = blockIdx.y / op.heads.group();
  return {KeyRun(op.qkv, op.heads, kv_head, parent.start, parent.length),
          KeyRun(op.qkv, op.heads, kv_head, own.start, rows.offset + rows.count), rows.offset};
}

template <int D>
__global__ void __launch_bounds__(kThreads<D>, kResident<D>)
    attention_forward(const Attention op, float rate, Fault checked) {
  if (has_failed(checked)) return;
  const BlockRows rows = find_rows<kBlockRows<D>, Segment>(op.segments);
  if (rows.count > 0) attend<D>(op.heads, rate, op.qkv, rows, keys_of(op, rows), op.y, op.log_sums);
}

// What a query's softmax needs in the backward pass: its log-sum in base two, and `dy·y`, the mean gradient to its
// probabilities. Scratch holds these as `[heads, T]`.
struct alignas(8) QueryTerms {
  float log_sum, mean;

  RL_DEVICE float probability(float dot, float rate) const { return fast_exp2(dot * rate - log_sum); }
};

// By the four lanes of a quad. A row that is not `real` gets zeros.
RL_DEVICE QueryTerms terms_of(const AttentionBackward& op, int row, bool real) {
  float mean = 0;
  for (int i = quad_lane() * 8; real && i < op.heads.dim; i += 32) {
    const int column = blockIdx.y * op.heads.dim + i;
    const Floats<8> y = load<8>(op.y.row<bf16>(row) + column), dy = load<8>(op.dy.row<bf16>(row) + column);
#pragma unroll
    for (int j = 0; j < 8; j++) mean += y[j] * dy[j];
  }
  return {real ? op.log_sums.row<float>(row)[blockIdx.y] * kLog2E : 0, warp_reduce<Sum>(mean, 4)};
}

template <int D> struct QueryGradientShared {
  TileRow<D> queries[kBlockRows<D>], dy[kBlockRows<D>];
  KeyStage<D> stages[2];
};

template <int D>
__global__ void __launch_bounds__(kThreads<D>, kResident<D>)
    query_gradients(const AttentionBackward op, float rate, QueryTerms* all_terms, Fault checked) {
  if (has_failed(checked)) return;
  const BlockRows rows = find_rows<kBlockRows<D>, Segment>(op.segments);
  if (rows.count <= 0) return;
  auto& shared = *shared_memory<QueryGradientShared<D>>();
  const int dim = op.heads.dim, column = blockIdx.y * dim, first_query = warp_index() * kWarpRows;
  copy_tile<kThreads<D>>(shared.queries, HeadRows::of(op.qkv, rows.first, rows.count, column), dim);
  copy_tile<kThreads<D>>(shared.dy, HeadRows::of(op.dy, rows.first, rows.count, column), dim);
  QueryTerms terms[2];
#pragma unroll
  for (int half = 0; half < 2; half++) {
    const int row = first_query + 8 * half + quad_index();
    terms[half] = terms_of(op, rows.first + row, row < rows.count);
    if (row < rows.count && quad_lane() == 0) all_terms[blockIdx.y * op.qkv.rows + rows.first + row] = terms[half];
  }

  Sums<D> d_queries;
  stream_keys(shared.stages, keys_of(op, rows), dim, rows.count, [&](const KeyTile& tile, const KeyStage<D>& stage) {
    Scores scores = dot_rows(shared.queries + first_query, stage.keys);
    Scores d_weights = dot_rows(shared.dy + first_query, stage.values);
    scores.each([&](float& score, Cell cell) {
      const QueryTerms& term = terms[cell.half()];
      const bool visible = tile.visible(first_query + cell.row(), cell.column());
      score = visible ? term.probability(score, rate) * (d_weights[cell] - term.mean) : 0;
    });
    add_weighted_rows(d_queries, scores, stage.keys);
  });
  d_queries.each([&](float& value, Cell) { value *= rate * kLn2; });
  d_queries.write(HeadRows::of(op.d_qkv, rows.first, rows.count, column), dim);
}

template <int D> struct KeyGradientShared {
  TileRow<D> keys[kBlockRows<D>], values[kBlockRows<D>];
  struct {
    TileRow<D> queries[kTileRows], dy[kTileRows];
  } stages[2];
};

// Two sets of sums must fit in registers, so the largest heads are done in two slices of columns.
template <int D> constexpr int kSliceCols = D > 128 ? 128 : D;

// `blockIdx.z` counts slices, first of parents and then of the other segments: a parent's blocks run far longer, and
// should not be left for last.
template <int D>
__global__ void __launch_bounds__(kThreads<D>)
    key_gradients(const AttentionBackward op, float rate, const QueryTerms* all_terms, Fault checked) {
  constexpr int kSlices = D / kSliceCols<D>;
  if (has_failed(checked)) return;
  const BlockRows rows = find_rows<kBlockRows<D>, Segment>(op.segments);
  if (rows.count <= 0) return;
  const Segment* all = op.segments.row<Segment>();
  const int last = last_passing(rows.index, int(op.segments.rows), [&](int s) { return all[s].parent == rows.index; });
  if ((last > rows.index) != (blockIdx.z < kSlices)) return;

  auto& shared = *shared_memory<KeyGradientShared<D>>();
  const Heads& heads = op.heads;
  const int first_key = warp_index() * kWarpRows, first_column = blockIdx.z % kSlices * kSliceCols<D>;
  const KeyTile own = KeyRun(op.qkv, heads, blockIdx.y, rows.first, rows.count).all;
  copy_tile<kThreads<D>>(shared.keys, own.keys, heads.dim);
  copy_tile<kThreads<D>>(shared.values, own.value_rows(), heads.dim);

  // Children directly follow their parent, so the queries are one run of rows. They are counted from the first key.
  const int queries = all[last].start + all[last].length - rows.first, tiles = ceil_div(queries, kTileRows);
  const auto head_of = [&](int i) { return int(blockIdx.y) * heads.group() + i / tiles; };
  Sums<kSliceCols<D>> d_keys, d_values;
  stream_tiles(
      tiles * heads.group(),
      [&](int i) {
        const int first = i % tiles * kTileRows, row = rows.first + first, column = head_of(i) * heads.dim;
        auto& stage = shared.stages[i % 2];
        copy_tile<kThreads<D>>(stage.queries, HeadRows::of(op.qkv, row, queries - first, column), heads.dim);
        copy_tile<kThreads<D>>(stage.dy, HeadRows::of(op.dy, row, queries - first, column), heads.dim);
      },
      [&](int i) {
        const int first = i % tiles * kTileRows;
        if (first_key >= rows.count || first_key >= first + kTileRows) return;
        const auto& stage = shared.stages[i % 2];
        const QueryTerms* head_terms = all_terms + head_of(i) * op.qkv.rows + rows.first;
        // Asked for before the products, which hide the wait.
        QueryTerms terms[kTileRows / 4];
        Scores().each([&](float, Cell cell) {
          if (cell.half() == 0) terms[cell.slot()] = head_terms[min(first + cell.column(), queries - 1)];
        });
        Scores weights = dot_rows(shared.keys + first_key, stage.queries);
        Scores d_scores = dot_rows(shared.values + first_key, stage.dy);
        weights.each([&](float& weight, Cell cell) {
          const int query = first + cell.column();
          const QueryTerms& term = terms[cell.slot()];
          weight = first_key + cell.row() <= query && query < queries ? term.probability(weight, rate) : 0;
          d_scores[cell] = weight * (d_scores[cell] - term.mean);
        });
        add_weighted_rows(d_values, weights, stage.dy, first_column);
        add_weighted_rows(d_keys, d_scores, stage.queries, first_column);
      });
  d_keys.each([&](float& value, Cell) { value *= rate * kLn2; });
  const auto rows_at = [&](int64_t column) {
    return HeadRows::of(op.d_qkv, rows.first, rows.count, column + first_column);
  };
  d_keys.write(rows_at(heads.key_column(blockIdx.y)), heads.dim - first_column);
  d_values.write(rows_at(heads.value_column(blockIdx.y)), heads.dim - first_column);
}

Fault add_segment_check(Plan& plan, const FlatAttention& op) {
  constexpr const char* kBadSegments = "segments must cover the rows in order, with children right after their parent";
  require_bf16(op.qkv);
  require(op.segments.rows > 0 || op.qkv.rows == 0, kBadSegments);
  const Fault fault = plan.fault(kBadSegments);
  plan.launch(check_segments, over_columns(1, op.segments.rows), op, fault);
  return fault;
}

}  // namespace

void add_steps(Plan& plan, const Attention& op) {
  const Fault checked = add_segment_check(plan, op);
  with_head_size(op.heads.dim, [&](auto size) {
    constexpr int D = decltype(size)::value;
    const dim3 grid = grid_of(blocks_over(op.segments, op.qkv.rows, kBlockRows<D>), op.heads.query);
    plan.launch(attention_forward<D>, {grid, kThreads<D>, sizeof(AttendShared<D>)}, op, score_rate(op.heads), checked);
  });
}

void add_steps(Plan& plan, const AttentionBackward& op) {
  const Fault checked = add_segment_check(plan, op);
  QueryTerms* terms = plan.scratch<QueryTerms>(op.qkv.rows * op.heads.query);
  with_head_size(op.heads.dim, [&](auto size) {
    constexpr int D = decltype(size)::value;
    const int64_t blocks = blocks_over(op.segments, op.qkv.rows, kBlockRows<D>);
    plan.launch(query_gradients<D>, {grid_of(blocks, op.heads.query), kThreads<D>, sizeof(QueryGradientShared<D>)}, op,
                score_rate(op.heads), terms, checked);
    plan.launch(key_gradients<D>,
                {grid_of(blocks, op.heads.kv, 2 * D / kSliceCols<D>), kThreads<D>, sizeof(KeyGradientShared<D>)}, op,
                score_rate(op.heads), terms, checked);
  });
}

}  // namespace rl::gpu
