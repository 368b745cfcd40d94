// attentionBackward. A task is a piece of a segment and one key head. It goes through the keys that it sees a block at
// a time, and computes their weights again.
//
// A query's gradient is summed over the blocks in order. A key's and a value's are summed over a piece's queries in
// order, and then over the pieces from the last. All sums are fp32, and are rounded once. Weights and the gradients to
// scores are rounded to bf16 where the processor multiplies bf16.
#include "attend_segments.h"
#include "kernels.h"

namespace rl::attend {
namespace {

constexpr int64_t kBlock = 128;

// Longer pieces pay better for their copies of far keys, as long as they fit in the second-level cache. Their length
// decides the order of sums, so it must not depend on the threads or on the other segments.
int64_t backward_tokens(const Heads& heads, int64_t positions) {
  return ceil_div(heads.dim > 128 ? 192 : heads.dim <= 64 && positions > 1024 ? 480 : 288, heads.group());
}

Range keys_seen(const Attending& op, Range queries) { return {op.first_seen(queries.begin), queries.end}; }

// Calls `use(keys)` for each block that a piece sees.
template <class Use> void for_blocks(const Attending& op, const Piece& piece, const Use& use) {
  const Range all = keys_seen(op, piece.own);
  for (int64_t start = all.aligned(kBlock).begin; start < all.end; start += kBlock)
    use(Range{start, start + kBlock}.within({all.begin & -kLanes, all.end}));
}

// The key and value gradients of every token, and the order in which tasks add to them. Each block of each segment has
// a counter, and a piece has a turn for each that it meets.
class KeyTotals {
 public:
  KeyTotals(Pool& pool, const AttentionBackward& op, const std::vector<Piece>& pieces)
      : heads_(op.heads), width_(2 * heads_.kv * heads_.dim), totals_(pool.shared.get(op.qkv.rows * width_)) {
    std::vector<int32_t> taken(op.qkv.rows / kBlock + 2 * op.segments.rows + 1);
    for (const Piece& piece : pieces) {
      first_turns_.push_back(turns_.size());
      for_blocks(op, piece, [&](Range keys) {
        for_stretches(piece, keys,
                      [&](const Piece::Stretch&, Range, int64_t counter) { turns_.push_back(taken[counter]++); });
      });
    }
    counters_ = std::vector<std::atomic<int32_t>>(taken.size() * heads_.kv);
  }

  int64_t width() const { return width_; }
  float* of(int64_t token) const { return totals_ + token * width_; }
  const int32_t* turns_of(int64_t piece) const { return turns_.data() + first_turns_[piece]; }

  // `sums` has a key's gradient and then its value's for each of `keys`. A task waits only for earlier ones.
  void add(const Piece& piece, int kv_head, Range keys, const float* sums, const int32_t*& turn) {
    const int64_t size = 2 * heads_.dim;
    for_stretches(piece, keys, [&](const Piece::Stretch& stretch, Range part, int64_t index) {
      std::atomic<int32_t>& counter = counters_[index * heads_.kv + kv_head];
      for (int spins = 0; counter.load(std::memory_order_acquire) != *turn; spins += spins < 4096) relax(spins);
      for (int64_t p = part.begin; p < part.end; p++) {
        const float* sum = sums + (p - keys.begin) * size;
        float* total = of(stretch.token(p)) + kv_head * size;
        for (int64_t i = 0; i < size; i += kLanes) store(total + i, load(total + i) + load(sum + i));
      }
      counter.store(*turn++ + 1, std::memory_order_release);
    });
  }

 private:
  template <class Use> static void for_stretches(const Piece& piece, Range keys, const Use& use) {
    for (const Piece::Stretch& stretch : piece.line) {
      const Range part = stretch.positions.within(keys);
      const int64_t first_counter = stretch.start / kBlock + 2 * stretch.segment;
      if (!part.empty()) use(stretch, part, first_counter + part.begin / kBlock - stretch.positions.begin / kBlock);
    }
  }

  const Heads& heads_;
  const int64_t width_;
  float* const totals_;
  std::vector<int32_t> turns_;
  std::vector<size_t> first_turns_;
  std::vector<std::atomic<int32_t>> counters_;
};

template <class T> class BackwardTask {
 public:
  BackwardTask(Arena& arena, const AttentionBackward& op, int kv_head, int64_t most_tokens)
      : op_(op), kv_head_(kv_head), group_(op.heads.group()), dim_(op.heads.dim), words_(dim_ / kPer) {
    const int64_t rows = round_up(most_tokens * group_, kTogether);
    for (Side* side : {&scores_, &values_}) {
      side->rows = arena.take<uint32_t>(rows * words_);
      side->pairs = kPer == 1 ? side->rows : arena.take<uint32_t>(rows * words_);
      side->strips = arena.take<uint32_t>(kBlock * words_);
      side->products = arena.take<float>(kBatchRows * kStride);
      side->factors = arena.take<uint32_t>(rows / kPer * kStride);
    }
    key_rows_ = arena.take<uint32_t>(kBlock * words_);
    d_queries_ = arena.take<float>(rows * dim_);
    sums_ = arena.take<float>(kBlock * 2 * dim_);
    terms_ = arena.take<Terms>(rows);
    found_ = arena.take<const T*>(std::max(rows, kBlock));
  }

  void run(const Piece& piece, KeyTotals& totals, const int32_t* turn) {
    read_queries(piece);
    for_blocks(op_, piece, [&](Range keys) {
      piece.find(found_, op_.qkv, op_.heads.key_column(kv_head_), keys);
      copy_as_strips<S>(scores_.strips, found_, keys.size(), dim_);
      copy_as_values<S>(key_rows_, found_, keys.size(), dim_);
      piece.find(found_, op_.qkv, op_.heads.value_column(kv_head_), keys);
      copy_as_strips<S>(values_.strips, found_, keys.size(), dim_);
      const Range rows = rows_that_see(piece, keys).aligned(kTogether);
      for (int64_t row = rows.begin; row < rows.end; row += kBatchRows)
        differentiate_scores(keys, {row, std::min(row + kBatchRows, rows.end)});
      sum_over_queries(piece, keys);
      totals.add(piece, kv_head_, keys, sums_, turn);
    });
    for_rows(piece, [&](int64_t row, int64_t token, int head) {
      convert_scaled(op_.d_queries.row<T>(token) + head * dim_, d_queries_ + row * dim_, dim_, op_.scale);
    });
  }

 private:
  using S = Operand<T>;
  // An odd number of cache lines spreads the rows over the cache.
  static constexpr int64_t kPer = kPerWord<S>, kBatchRows = 12, kStride = kBlock + 16;

  // A query's log-sum in base two, `dy·y`, which is the mean gradient to its weights, and the keys that it sees.
  struct Terms {
    float log_sum, mean;
    Range seen;
  };

  // The scores' side has the queries and the keys, and its factors are the gradients to the scores. The values' side
  // has `dy` and the values, and its factors are the weights.
  struct Side {
    // Each query's, as they come and as values are kept.
    uint32_t *rows, *pairs;
    uint32_t* strips;
    // A batch of `rows` times `strips`.
    float* products;
    // [queries][keys], paired as `pairs` is.
    uint32_t* factors;
  };

  template <class Use> void for_rows(const Piece& piece, const Use& use) const {
    for (int64_t p = piece.own.begin, row = 0; p < piece.own.end; p++)
      for (int i = 0; i < group_; i++) use(row++, piece.token(p), kv_head_ * group_ + i);
  }

  Range rows_that_see(const Piece& piece, Range keys) const {
    const Range tokens = piece.own.within({keys.begin, keys.end - 1 + op_.window}).after(piece.own.begin);
    return {tokens.begin * group_, tokens.end * group_};
  }

  // Rows are padded to a multiple of `kTogether` with queries that see nothing.
  void read_queries(const Piece& piece) {
    const int64_t real = piece.own.size() * group_, rows = round_up(real, kTogether);
    std::fill(found_ + real, found_ + rows, kZeroRow<T>);
    for (const auto& [side, tensor] : {std::pair{&scores_, &op_.queries}, std::pair{&values_, &op_.dy}}) {
      for_rows(piece, [&, from = tensor](int64_t row, int64_t token, int head) {
        found_[row] = from->template row<T>(token) + head * dim_;
      });
      for (int64_t row = 0; row < rows; row++)
        convert(reinterpret_cast<S*>(side->rows) + row * dim_, found_[row], dim_);
      if (kPer > 1) copy_as_values<S>(side->pairs, found_, rows, dim_);
    }
    for_rows(piece, [&](int64_t row, int64_t token, int head) {
      const T* y = op_.y.row<T>(token) + head * dim_;
      Vec dot{};
      for (int64_t d = 0; d < dim_; d += kLanes) dot = mul_add(load(y + d), load(found_[row] + d), dot);
      const int64_t position = piece.own.begin + token - piece.token(piece.own.begin);
      terms_[row] = {op_.log_sums.row<float>(token)[head] * kLog2E, lane_total(dot),
                     keys_seen(op_, {position, position + 1})};
    });
    std::fill(terms_ + real, terms_ + rows, Terms{0, 0, {piece.own.end, piece.own.end}});
    std::fill_n(d_queries_, rows * dim_, 0.0f);
  }

  // Leaves some rows' factors on both sides, and adds to their queries' gradients.
  void differentiate_scores(Range keys, Range rows) {
    const Range seen = keys.within({terms_[rows.begin].seen.begin, terms_[rows.end - 1].seen.end}).after(keys.begin);
    const Range all = seen.aligned(kLanes);
    Column strips[kBlock / kLanes];
    for (int64_t i = all.begin; i < all.end; i += kLanes) strips[(i - all.begin) / kLanes] = {i * words_, i};
    for (const Side* side : {&scores_, &values_}) {
      const Run run{side->strips, words_};
      multiply<S>({side->rows + rows.begin * words_, rows.size(), words_, 1, &run, 1, kLanes, strips,
                   all.size() / kLanes, side->products, kStride});
      for (int64_t row = rows.begin / kPer; row < rows.end / kPer; row++) {
        for (int64_t i = 0; i < all.begin; i += kLanes) store_bits(side->factors + row * kStride + i, Words{});
        for (int64_t i = all.end; i < keys.size(); i += kLanes) store_bits(side->factors + row * kStride + i, Words{});
      }
    }
    for (int64_t r = 0; r < rows.size(); r++)
      hide(scores_.products + r * kStride, all, terms_[rows.begin + r].seen.after(keys.begin));
    for (int64_t r = 0; r < rows.size(); r += kTogether) weigh_again(rows.begin + r, r, all);
    const Range depth = seen.aligned(kPer);
    const Run run{key_rows_ + depth.begin * words_, depth.size() / kPer};
    multiply<S>({scores_.products + depth.begin / kPer, rows.size(), kStride, 1, &run, 1, dim_, adjacent_columns(),
                 dim_ / kLanes, d_queries_ + rows.begin * dim_, dim_, true});
  }

  // For `kTogether` rows. The gradients to the scores also replace the scores, in type S.
  void weigh_again(int64_t row, int64_t batch_row, Range all) {
    float* scores = scores_.products + batch_row * kStride;
    const float* d_weights = values_.products + batch_row * kStride;
    uint32_t *weights_to = values_.factors + row / kPer * kStride,
             *d_scores_to = scores_.factors + row / kPer * kStride;
    const Vec rate = splat(op_.scale * kLog2E);
    Vec shifts[kTogether], means[kTogether];
    RL_UNROLL for (int r = 0; r < kTogether; r++) shifts[r] = splat(-terms_[row + r].log_sum),
                                                  means[r] = splat(terms_[row + r].mean);
    for (int64_t i = all.begin; i < all.end; i += kLanes) {
      Vec weights[kTogether], d_scores[kTogether];
      RL_UNROLL for (int r = 0; r < kTogether; r++) weights[r] =
          mul_add(load(scores + r * kStride + i), rate, shifts[r]);
      powers_of_two(weights);
      RL_UNROLL for (int r = 0; r < kTogether; r++) {
        d_scores[r] = weights[r] * (load(d_weights + r * kStride + i) - means[r]);
        store(reinterpret_cast<S*>(scores + r * kStride) + i, d_scores[r]);
      }
      RL_UNROLL for (int r = 0; r < kTogether; r += kPer) {
        store_bits(weights_to + r / kPer * kStride + i, words_of(weights + r));
        store_bits(d_scores_to + r / kPer * kStride + i, words_of(d_scores + r));
      }
    }
  }

  static RL_INLINE Words words_of(const Vec* rows) {
    if constexpr (kPer == 2) return paired(rows[0], rows[1]);
    return Words(rows[0]);
  }

  // Leaves the block's key and value gradients in `sums_`. Where not every query sees all of it, it goes in narrow
  // parts.
  void sum_over_queries(const Piece& piece, Range keys) {
    const bool is_whole = keys.end <= piece.own.begin && keys.begin >= op_.first_seen(piece.own.end - 1);
    const int64_t step = is_whole ? kBlock : 2 * kRows;
    for (const Side* side : {&scores_, &values_}) {
      for (int64_t first = 0; first < keys.size(); first += step) {
        const Range part = keys.within({keys.begin + first, keys.begin + first + step});
        const Range rows = rows_that_see(piece, part), depth = rows.empty() ? Range{} : rows.aligned(kPer);
        const Run run{side->pairs + depth.begin * words_, depth.size() / kPer};
        multiply<S>({side->factors + depth.begin / kPer * kStride + first, part.size(), 1, kStride, &run, 1, dim_,
                     adjacent_columns(), dim_ / kLanes, sums_ + (2 * first + (side == &values_)) * dim_, 2 * dim_});
      }
    }
  }

  const AttentionBackward& op_;
  const int kv_head_, group_;
  const int64_t dim_, words_;
  Side scores_, values_;
  uint32_t* key_rows_;
  float *d_queries_, *sums_;
  Terms* terms_;
  const T** found_;
};

template <class T> void differentiate(Pool& pool, const AttentionBackward& op) {
  const Heads& heads = op.heads;
  const std::vector<Piece> pieces = pieces_of(op, [&](int64_t positions) { return backward_tokens(heads, positions); });
  const int64_t most = backward_tokens(heads, op.qkv.rows);
  KeyTotals totals(pool, op, pieces);
  pool.for_rows(op.qkv.rows, totals.width(), [&](int64_t t) {
    std::fill_n(totals.of(t), totals.width(), 0.0f);
    if (t < op.skipped) std::fill_n(op.d_queries.row<T>(t), heads.key_column(0), T{});
  });
  pool.run(int64_t(pieces.size()) * heads.kv, Arena::floats_for<BackwardTask<T>>(op, 0, most),
           [&](int64_t task, float* memory) {
             Arena arena{memory};
             BackwardTask<T>(arena, op, int(task % heads.kv), most)
                 .run(pieces[task / heads.kv], totals, totals.turns_of(task / heads.kv));
           });
  pool.for_rows(op.qkv.rows, totals.width(), [&](int64_t t) {
    const float* total = totals.of(t);
    for (int head = 0; head < heads.kv; head++) {
      for (const auto& [column, scale] :
           {std::pair{heads.key_column(head), op.scale}, std::pair{heads.value_column(head), 1.0f}}) {
        T* to = op.d_qkv.row<T>(t) + column;
        for (int64_t d = 0; d < heads.dim; d += kLanes, total += kLanes)
          store(to + d, op.accumulate ? load(to + d) + load(total) * scale : load(total) * scale);
      }
    }
  });
}

}  // namespace
}  // namespace rl::attend

namespace rl {

void run(Pool& pool, const AttentionBackward& op) {
  with_type(op.qkv.type, [&](auto type) { attend::differentiate<decltype(type)>(pool, op); });
}

}  // namespace rl
