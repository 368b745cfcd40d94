// Causal attention of some queries to one key head, shared by the flat and the paged op.
//
// Positions are cut into spans of `kSpan`. A query attends to each span by itself, and the spans' sums are merged in
// order. Nothing depends on where the keys are stored, on the other queries or on which thread took a span, so decoding
// gives the bytes of the training pass. Sums are fp32. Weights are rounded to bf16 where the processor multiplies bf16.
#pragma once

#include <vector>

#include "attend_pages.h"
#include "attend_softmax.h"

namespace rl::attend {

constexpr int64_t kSpan = 256;
// A span meets this many pages, if one of them ends a prefix.
constexpr int64_t kSpanPages = kSpan / kPageTokens + 2;

// Hands out a thread's memory in whole cache lines. With none, it only measures.
struct Arena {
  float* memory = nullptr;
  int64_t floats = 0;

  template <class T> T* take(int64_t count) {
    const int64_t first = std::exchange(floats, floats + ceil_div(count * int64_t{sizeof(T)}, 64) * 16);
    return memory ? reinterpret_cast<T*>(memory + first) : nullptr;
  }

  // What a `User` takes when it is made.
  template <class User, class... Args> static int64_t floats_for(const Args&... args) {
    Arena arena;
    User(arena, args...);
    return arena.floats;
  }
};

// What some queries have gathered. A row is `dim` weighted values, and then the sums of the weights by lane. Both are
// relative to the row's largest score, in `tops`.
struct Sums {
  float *values, *tops;
  int64_t stride;

  Sums(float* values, float* tops, int64_t stride) : values(values), tops(tops), stride(stride) {}
  // There is room to round the rows up to a multiple of `kTogether`.
  Sums(Arena& arena, int64_t rows, int64_t dim)
      : Sums(arena.take<float>((rows + kTogether) * (dim + kLanes)), arena.take<float>(rows + kTogether),
             dim + kLanes) {}

  Sums from(int64_t row) const { return {values + row * stride, tops + row, stride}; }

  void clear(int64_t rows) const {
    std::fill_n(values, rows * stride, 0.0f);
    std::fill_n(tops, rows, -FLT_MAX);
  }

  void merge(const Sums& next, int64_t rows, float rate) const {
    for_lanes(rows, [&](int64_t first, int count) {
      const Vec old = load(tops + first, count), added = load(next.tops + first, count);
      const Vec top = larger(added, old);
      store(tops + first, top, count);
      Vec factors[] = {(old - top) * rate, (added - top) * rate};
      powers_of_two(factors);
      for (int r = 0; r < count; r++) {
        const Vec kept = splat(factors[0][r]), taken = splat(factors[1][r]);
        float *to = values + (first + r) * stride, *end = to + stride;
        for (const float* part = next.values + (first + r) * stride; to < end; to += kLanes, part += kLanes)
          store(to, mul_add(load(part), taken, load(to) * kept));
      }
    });
  }
};

// Rows `first_row…` of the queries, and keys of one span for them. The pages are in order, from one that holds
// the first key's pair or an earlier one.
template <class S> struct Part {
  int64_t first_row, rows;
  Range keys;
  const Page<S>* pages;
  // Whether an earlier part has these rows' earlier keys, and whether a later part has their later ones.
  bool follows = false, is_followed = false;
};

// A row for each query head of some tokens. Tensors are of type T, and pages of type S.
template <class T, class S> class Queries {
 public:
  // A batch's scores stay in the first-level cache.
  static constexpr int64_t kBatchRows = 24;

  Queries(Arena& arena, const Attending& op, int kv_head, int64_t most_rows, int64_t batch_rows = kBatchRows)
      : totals(arena, most_rows, op.heads.dim),
        latest(arena, batch_rows, op.heads.dim),
        op_(op),
        kv_head_(kv_head),
        dim_(op.heads.dim),
        rate_(op.scale * kLog2E),
        queries_(arena.take<W>(most_rows * dim_)),
        tokens_(arena.take<int32_t>(most_rows)),
        positions_(arena.take<int32_t>(most_rows)),
        scores_(arena.take<float>((batch_rows + kTogether) * kScoreStride)),
        joined_(arena.take<uint32_t>(kMostRuns * dim_)) {}

  int64_t rows() const { return rows_; }

  void add(int64_t token, int64_t position) {
    const int group = op_.heads.group();
    convert(queries_ + rows_ * dim_, op_.queries.row<T>(token) + kv_head_ * group * dim_, group * dim_);
    for (int i = 0; i < group; i++, rows_++) tokens_[rows_] = int32_t(token), positions_[rows_] = int32_t(position);
  }

  // Attends to every span that the rows see. Their tokens are consecutive, and `pages_for(keys)` readies a span's
  // pages.
  template <class PagesFor> void attend_in_order(const PagesFor& pages_for) {
    const Range all = seen_by(0, rows_);
    for (int64_t start = all.begin / kSpan * kSpan; start < all.end; start += kSpan) {
      const Range span{start, start + kSpan};
      const Page<S>* pages = pages_for(all.within(span));
      for (int64_t row = 0; row < rows_; row += kBatchRows) {
        const int64_t count = std::min(kBatchRows, rows_ - row);
        const Part<S> part{0, count, seen_by(row, count).within(span), pages};
        if (part.keys.empty()) continue;
        const bool is_first = seen_by(row, count).begin >= start;
        attend(start, row, count, &part, 1, is_first ? totals.from(row) : latest);
        if (!is_first) merge(latest, row, count);
      }
    }
    write();
  }

  // Writes to `to` what `count` rows gather from the span at `start`. Parts count their rows from `first_row`.
  void attend(int64_t start, int64_t first_row, int64_t count, const Part<S>* parts, int64_t part_count, const Sums& to,
              Fetcher* fetcher = nullptr) {
    Range all{start + kSpan, start};
    for (const Part<S>* part = parts; part < parts + part_count; part++) {
      if (part->keys.empty()) continue;
      all = {std::min(all.begin, part->keys.begin), std::max(all.end, part->keys.end)};
      score(*part, start, first_row, fetcher);
    }
    all = all.after(start).aligned(kLanes);
    for (int64_t r = 0; r < round_up(count, kTogether); r++)
      hide(scores(r), all, r < count ? seen_by(first_row + r, 1).after(start) : Range{0, 0});
    for (int64_t first = 0; first < count; first += kTogether) {
      Vec tops[kTogether], masses[kTogether];
      weigh<W>(scores(first), kScoreStride, all, rate_, tops, masses);
      RL_UNROLL for (int r = 0; r < kTogether; r++) {
        to.tops[first + r] = tops[r][0];
        store(to.from(first + r).values + dim_, masses[r]);
      }
    }
    for (int64_t i = 0; i < part_count; i++) mix(parts[i], start, to, fetcher);
  }

  void merge(const Sums& next, int64_t first_row, int64_t count) { totals.from(first_row).merge(next, count, rate_); }

  void write() const {
    const int group = op_.heads.group();
    for (int64_t row = 0; row < rows_;) {
      for (int head = kv_head_ * group; head < (kv_head_ + 1) * group; head++, row++) {
        const float* values = totals.from(row).values;
        const float mass = lane_total(load(values + dim_));
        convert_scaled(op_.y.row<T>(tokens_[row]) + head * dim_, values, dim_, 1 / mass);
        if (op_.log_sums) op_.log_sums.row<float>(tokens_[row])[head] = totals.tops[row] * op_.scale + logf(mass);
      }
    }
  }

  // All spans so far, and room for one span of a batch.
  const Sums totals, latest;

 private:
  using W = Operand<S>;
  // A strip may reach past either end of its span. An odd number of cache lines spreads the rows over the cache.
  static constexpr int64_t kMargin = 16, kScoreStride = kSpan + 3 * kMargin;
  // Each page gives a run of values, and one for its last pair.
  static constexpr int64_t kMostRuns = 2 * kSpanPages;

  float* scores(int64_t row) const { return scores_ + row * kScoreStride + kMargin; }
  Range seen_by(int64_t row, int64_t count) const {
    return {op_.first_seen(positions_[row]), int64_t{positions_[row + count - 1]} + 1};
  }

  void score(const Part<S>& part, int64_t start, int64_t first_row, Fetcher* fetcher) {
    Column strips[kSpan / kLanes + 3];
    int64_t count = 0;
    const Run run{part.pages->keys, dim_ / kPerWord<S>};
    const Page<S>* page = part.pages;
    for (int64_t position = part.keys.begin; position < part.keys.end;
         position = std::min(position + kLanes, page->end)) {
      while (position >= page->end) page++;
      position -= (position - page->first) & (kLanes - 1);
      strips[count++] = {page->strip(position) - run.b, position - start};
    }
    multiply<S>({queries_ + (first_row + part.first_row) * dim_, part.rows, dim_ / kPerWord<W>, 1, &run, 1, kLanes,
                 strips, count, scores(part.first_row), kScoreStride, false, fetcher});
  }

  void mix(const Part<S>& part, int64_t start, const Sums& to, Fetcher* fetcher) {
    constexpr int64_t kPer = kPerWord<S>;
    // A pair that two parts share is left to the second.
    const int64_t begin = part.keys.begin & -kPer, end = part.is_followed ? part.keys.end & -kPer : part.keys.end;
    Run runs[kMostRuns];
    int64_t count = 0;
    const Page<S>* page = part.pages;
    for (int64_t position = begin; !part.keys.empty() && position < end; position += kPer * runs[count++].steps) {
      while (position >= page->end) page++;
      runs[count] = {page->value_row(position), (std::min(page->end, end) - position) / kPer};
      if (runs[count].steps > 0) continue;
      // The odd position is on the next page, or else it may not have been written.
      const uint32_t *even = runs[count].b,
                     *odd = position + 1 < end ? page[1].value_row(position + 1) : kZeroRow<uint32_t>;
      uint32_t* pair = joined_ + count * dim_;
      for (int64_t d = 0; d < dim_; d += kLanes)
        store_bits(pair + d, (load_bits<Words>(even + d) & 0xffff) | (load_bits<Words>(odd + d) & 0xffff0000));
      runs[count] = {pair, 1};
    }
    if (count == 0 && part.follows) return;
    const W* weights = reinterpret_cast<const W*>(scores(part.first_row)) + (count > 0 ? begin - start : 0);
    // Values that come from memory are used in the order that they are fetched, and not a few columns at a time.
    const int64_t at_once = fetcher && dim_ > tile_width(part.rows) * kLanes ? 2 : kMostRuns;
    int64_t done = 0;
    do {
      const int64_t some = std::min(at_once, count - done);
      multiply<S>({weights, part.rows, kScoreStride, 1, runs + done, some, dim_, adjacent_columns(), dim_ / kLanes,
                   to.from(part.first_row).values, to.stride, part.follows || done > 0, fetcher});
      for (const int64_t next = done + some; done < next; done++) weights += kPer * runs[done].steps;
    } while (done < count);
  }

  const Attending& op_;
  const int kv_head_;
  const int64_t dim_;
  const float rate_;
  int64_t rows_ = 0;
  W* const queries_;
  int32_t *const tokens_, *const positions_;
  float* const scores_;
  uint32_t* const joined_;
};

// The tokens in a task: enough to pay for fetching the keys, and few enough to keep every thread busy.
inline int64_t tokens_per_task(const Heads& heads, int64_t tokens, int threads) {
  const int64_t rows = tokens * heads.query / (threads == 1 ? 1 : 4 * threads);
  return ceil_div(std::clamp<int64_t>(rows, 48, heads.dim > 128 ? 288 : 576), heads.group());
}

// Calls `use(piece)` for the fewest pieces of `all` that have at most `most` each. They are about as long as each
// other.
template <class Use> void for_pieces(Range all, int64_t most, const Use& use) {
  const int64_t count = all.empty() ? 0 : ceil_div(all.size(), most);
  for (int64_t i = 0; i < count; i++)
    use(Range{all.begin + all.size() * i / count, all.begin + all.size() * (i + 1) / count});
}

// Checks that `{start, length}` records cover `rows` rows in order.
template <class Span> void require_cover(const Tensor& spans, int64_t rows) {
  int64_t end = 0;
  for (int64_t i = 0; i < spans.rows; i++) {
    const Span& span = static_cast<const Span*>(spans.data)[i];
    require(span.start == end && span.length > 0, "the rows are not covered in order");
    end += span.length;
  }
  require(end == rows, "the rows are not covered in order");
}

}  // namespace rl::attend
