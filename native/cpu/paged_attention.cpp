// pagedAttention. For each key head, a page holds its keys and then its values, as attend_pages.h lays them out.
//
// A sequence of several rows is cut into pieces, as in the flat op. Sequences of one row are bundled by the pages that
// they share, which are then read once. Where bundles are too few for the threads, their spans are shared out.
#include "attend.h"
#include "kernels.h"
#include "tile.h"

namespace rl::attend {
namespace {

// A sequence's rows in this run.
struct Reader {
  const int32_t* table;
  int64_t prefix_length, first_token;
  Range positions;

  int64_t token(int64_t position) const { return first_token + position - positions.begin; }
  // The positions of its prefix that it sees.
  int64_t shareable() const { return std::min(prefix_length, positions.begin); }
};

// One sequence's pages for one key head.
template <class T> struct Cached {
  const PagedAttention* op;
  const Reader* reader;
  int kv_head;

  Page<T> operator()(int64_t position) const {
    const int64_t prefix = reader->prefix_length, dim = op->heads.dim, half = kPageTokens / kPerWord<T> * dim;
    const uint64_t cell = cache_cell(position, prefix);
    const int64_t first = position - cell % kPageTokens, end = first + kPageTokens;
    uint32_t* keys =
        reinterpret_cast<uint32_t*>(op->cache.row<T>(reader->table[cell / kPageTokens])) + 2 * kv_head * half;
    return {keys, keys + half, first, first < prefix ? std::min(end, prefix) : end, dim};
  }

  // Lists the pages of some positions in one span, and of the first one's partner.
  const Page<T>* list(Page<T>* pages, Range positions) const {
    Page<T>* page = pages;
    for (int64_t p = positions.begin & -kPerWord<T>; p < positions.end; p = page++->end) *page = (*this)(p);
    return pages;
  }

  void store_rows() const {
    for (int64_t p = reader->positions.begin; op->qkv && p < reader->positions.end; p++) {
      const T* row = op->qkv.row<T>(reader->token(p));
      (*this)(p).put(p, row + op->heads.key_column(kv_head), row + op->heads.value_column(kv_head));
    }
  }
};

// Checks the sequences, and gives a masked one its zeros.
std::vector<Reader> readers_of(const PagedAttention& op) {
  require_cover<Sequence>(op.sequences, op.y.rows);
  std::vector<Reader> readers;
  readers.reserve(op.sequences.rows);
  for (int64_t s = 0; s < op.sequences.rows; s++) {
    const Sequence& sequence = static_cast<const Sequence*>(op.sequences.data)[s];
    const int32_t* positions = op.positions.row<int32_t>(sequence.start);
    if (sequence.length == 1 && positions[0] == -1) {
      for (const Tensor* output : {&op.y, &op.log_sums}) {
        const int64_t bytes = output->cols * element_bytes(output->type);
        if (*output) memset(static_cast<char*>(output->data) + sequence.start * bytes, 0, bytes);
      }
      continue;
    }
    require(positions[0] >= 0 && sequence.prefix_length >= 0, "a position or a prefix length is negative");
    for (int64_t i = 1; i < sequence.length; i++)
      require(positions[i] == positions[0] + i, "positions are not consecutive");
    const int64_t last = positions[sequence.length - 1],
                  pages = cache_cell(last, sequence.prefix_length) / kPageTokens + 1;
    require(pages <= op.page_table.cols, "a position is past the end of the page table");
    const Tensor used{op.page_table.row<int32_t>(s), DType::i32, pages, 1};
    require_indices(used, 0, op.cache.rows, "a page is outside the cache");
    readers.push_back({used.row<int32_t>(), sequence.prefix_length, sequence.start, {positions[0], last + 1}});
  }
  return readers;
}

template <class T> void fill(Pool& pool, const PagedAttention& op, const Reader* readers, int64_t count) {
  const int kv = op.heads.kv;
  const int64_t most = tokens_per_task(op.heads, op.y.rows, pool.threads()), rows = most * op.heads.group();
  std::vector<std::pair<const Reader*, Range>> pieces;
  for (int64_t i = 0; i < count; i++)
    for_pieces(readers[i].positions, most, [&](Range piece) { pieces.emplace_back(readers + i, piece); });
  pool.run(count * kv, 0,
           [&](int64_t task, float*) { Cached<T>{&op, readers + task / kv, int(task % kv)}.store_rows(); });
  pool.run(int64_t(pieces.size()) * kv, Arena::floats_for<Queries<T, T>>(op, 0, rows),
           [&](int64_t task, float* memory) {
             const auto [reader, piece] = pieces.rbegin()[task / kv];
             const Cached<T> cached{&op, reader, int(task % kv)};
             Arena arena{memory};
             Queries<T, T> queries(arena, op, cached.kv_head, rows);
             for (int64_t p = piece.begin; p < piece.end; p++) queries.add(reader->token(p), p);
             Page<T> pages[kSpanPages];
             queries.attend_in_order([&](Range keys) { return cached.list(pages, keys); });
           });
}

// Sequences of one row that have the same pages for their first `shared` positions.
struct Bundle {
  static constexpr int64_t kMostRows = 64;
  const Reader* readers;
  int64_t count, shared;
  // Where its spans' sums go if they are shared out, in floats. Otherwise −1.
  int64_t kept = -1;

  Range spans(const Attending& op) const {
    Range all{INT64_MAX, 0};
    for (const Reader* r = readers; r < readers + count; r++)
      all = {std::min(all.begin, op.first_seen(r->positions.begin)), std::max(all.end, r->positions.end)};
    return {all.begin / kSpan, ceil_div(all.end, kSpan)};
  }

  int64_t cost(const Attending& op) const {
    int64_t keys = 0;
    for (const Reader* r = readers; r < readers + count; r++)
      keys += r->positions.end - op.first_seen(r->positions.begin);
    return keys;
  }
};

int64_t shared_positions(const Reader& a, const Reader& b) {
  const int64_t most = std::min(a.shareable(), b.shareable());
  const int64_t pages = std::mismatch(a.table, a.table + ceil_div(most, kPageTokens), b.table).first - a.table;
  return std::min(most, pages * kPageTokens);
}

// Sorts the readers. A bundle ends where its rows would share much less with the next than among themselves, or the
// next with its own neighbour.
std::vector<Bundle> bundles_of(Reader* readers, int64_t count, int64_t most) {
  const auto key = [](const Reader& r) {
    return std::tuple(r.table[0], r.table[std::max<int64_t>(0, r.shareable() - 1) / kPageTokens], r.first_token);
  };
  std::sort(readers, readers + count, [&](const Reader& a, const Reader& b) { return key(a) < key(b); });
  std::vector<Bundle> bundles;
  for (int64_t i = 0, before = 0; i < count; i++) {
    const int64_t after = i + 1 < count ? shared_positions(readers[i], readers[i + 1]) : 0;
    Bundle* last = before > 0 ? &bundles.back() : nullptr;
    if (last && last->count < most && 2 * before >= std::max(last->shared, after))
      last->shared = last->count++ == 1 ? before : std::min(last->shared, before);
    else
      bundles.push_back({readers + i, 1, 0});
    before = after;
  }
  return bundles;
}

// One key head of a bundle.
template <class T> class Decoder {
 public:
  Decoder(Arena& arena, const PagedAttention& op, int kv_head, int64_t most)
      : op_(op),
        kv_head_(kv_head),
        queries_(arena, op, kv_head, most * op.heads.group(), most * op.heads.group()),
        parts_(arena.take<Part<T>>(most + 1)),
        pages_(arena.take<Page<T>>((most + 1) * kSpanPages)),
        chunks_(arena.take<const char*>((most + 1) * kSpanPages * 2 *
                                        (kPageTokens * op.heads.dim * sizeof(T) / Fetcher::kChunkBytes + 2))) {}

  // The same pages of `next`, if any, become this thread's errands.
  void attend(const Bundle& bundle, Range spans, float* kept, const PagedAttention* next) {
    begin(bundle);
    for (int64_t span = spans.begin; span < spans.end; span++) {
      const int64_t count = list_parts(bundle, {span * kSpan, (span + 1) * kSpan});
      if (next) note_errands(count, *next);
      Fetcher fetcher = fetcher_of(count);
      for (const Reader* r = bundle.readers; r < bundle.readers + bundle.count; r++)
        if (r->positions.begin / kSpan == span) Cached<T>{&op_, r, kv_head_}.store_rows();
      const Sums sums = bundle.kept < 0 ? queries_.latest : kept_sums(bundle, span, kept);
      queries_.attend(span * kSpan, 0, queries_.rows(), parts_, count, sums, fetcher.pace > 0 ? &fetcher : nullptr);
      if (bundle.kept < 0) queries_.merge(sums, 0, queries_.rows());
    }
    if (bundle.kept < 0) queries_.write();
  }

  void merge(const Bundle& bundle, float* kept) {
    begin(bundle);
    const Range spans = bundle.spans(op_);
    for (int64_t span = spans.begin; span < spans.end; span++)
      queries_.merge(kept_sums(bundle, span, kept), 0, queries_.rows());
    queries_.write();
  }

  static int64_t span_floats(const Heads& heads, const Bundle& bundle) {
    return Arena::floats_for<Sums>(bundle.count * heads.group(), heads.dim);
  }

 private:
  void begin(const Bundle& bundle) {
    for (const Reader* r = bundle.readers; r < bundle.readers + bundle.count; r++)
      queries_.add(r->first_token, r->positions.begin);
    queries_.totals.clear(queries_.rows());
  }

  Sums kept_sums(const Bundle& bundle, int64_t span, float* kept) const {
    const int64_t index = (span - bundle.spans(op_).begin) * op_.heads.kv + kv_head_;
    Arena arena{kept + bundle.kept + index * span_floats(op_.heads, bundle)};
    return Sums(arena, queries_.rows(), op_.heads.dim);
  }

  int64_t list_parts(const Bundle& bundle, Range span) {
    const int64_t group = op_.heads.group();
    int64_t first_seen = INT64_MAX, count = 0;
    for (int64_t i = 0; i < bundle.count; i++)
      first_seen = std::min(first_seen, op_.first_seen(bundle.readers[i].positions.begin));
    const Range shared = span.within({first_seen, bundle.shared});
    const auto pages_of = [&](const Reader* reader, Range keys) {
      return Cached<T>{&op_, reader, kv_head_}.list(pages_ + count * kSpanPages, keys);
    };
    if (!shared.empty())
      parts_[0] = {0, queries_.rows(), shared, pages_of(bundle.readers, shared), false, true}, count++;
    for (int64_t i = 0; i < bundle.count; i++) {
      const Reader& reader = bundle.readers[i];
      const Range own =
          span.within({std::max(bundle.shared, op_.first_seen(reader.positions.begin)), reader.positions.end});
      parts_[count] = {i * group, group, own, pages_of(&reader, own), !shared.empty()};
      count++;
    }
    return count;
  }

  void note_errands(int64_t part_count, const PagedAttention& next) const {
    Errands& own = errands;
    for (const Part<T>* part = parts_; part < parts_ + part_count; part++) {
      for (const Page<T>* page = part->pages; !part->keys.empty(); page++) {
        const int64_t offset = reinterpret_cast<const char*>(page->keys) - static_cast<const char*>(op_.cache.data);
        if (4 * part->keys.within({page->first, page->end}).size() >= kPageTokens)
          own.add(static_cast<const char*>(next.cache.data) + offset);
        if (page->end >= part->keys.end) break;
      }
    }
  }

  // Lists the parts' keys and then their values, and starts on the first.
  Fetcher fetcher_of(int64_t part_count) {
    int64_t count = 0, steps = 0;
    for (const bool of_keys : {true, false}) {
      for (const Part<T>* part = parts_; part < parts_ + part_count; part++) {
        if (part->keys.empty()) continue;
        for (const Page<T>* page = part->pages;; page++) {
          const Range used = part->keys.within({page->first, page->end});
          if (!used.empty()) {
            const auto [begin, end] =
                of_keys ? page->key_words(used.begin, used.end) : page->value_words(used.begin, used.end);
            // A row of values that two pairs share is needed before the others.
            if (of_keys && page->first % kPerWord<T> != 0)
              for (int64_t d = 0; d < page->dim; d += 16) __builtin_prefetch(page->values + d, 0, 2);
            for (const uint32_t* at = begin; at < end; at += Fetcher::kChunkBytes / 4)
              chunks_[count++] = reinterpret_cast<const char*>(at);
          }
          if (page->end >= part->keys.end) break;
        }
        steps += part->keys.size() * op_.heads.dim / kPerWord<T> * ceil_div(part->rows, kRows) /
                 (tile_width(part->rows) * kLanes);
      }
    }
    if (steps == 0) return {};
    for (; count % Fetcher::kStreams != 0; count++) chunks_[count] = chunks_[count - 1];
    const int64_t length = count / Fetcher::kStreams * Fetcher::kChunk;
    Fetcher fetcher{chunks_, -Fetcher::kLine, length - 1, Fetcher::kLine};
    // It stays ahead by the keys of one tile.
    for (int i = 0; i < std::max(32, op_.heads.dim / kPerWord<T>); i++) fetcher.step();
    fetcher.pace = std::min<int64_t>(ceil_div(length, steps), Fetcher::kLine);
    return fetcher;
  }

  const PagedAttention& op_;
  const int kv_head_;
  Queries<T, T> queries_;
  Part<T>* const parts_;
  Page<T>* const pages_;
  const char** const chunks_;
};

template <class T>
void decode(Pool& pool, const PagedAttention& op, Reader* readers, int64_t count, const PagedAttention* next) {
  const int kv = op.heads.kv;
  const int64_t most = ceil_div(Bundle::kMostRows, op.heads.group());
  const int64_t total = Bundle{readers, count, 0}.cost(op) * kv;
  const int64_t share = pool.threads() == 1 ? total : std::max(kSpan, total / (3 * pool.threads()));
  std::vector<std::pair<Bundle, Range>> tasks;
  std::vector<Bundle> to_merge;
  int64_t kept_floats = 0;
  for (const Bundle& whole : bundles_of(readers, count, most)) {
    // Sharing out spans keeps the saving on shared pages, but a few spans are not worth merging.
    const int64_t cuts = ceil_div(whole.cost(op), share), span_count = whole.spans(op).size();
    const int64_t span_cuts = span_count > 2 ? std::min(cuts, span_count) : 1;
    for_pieces({0, whole.count}, ceil_div(whole.count * span_cuts, cuts), [&](Range members) {
      Bundle bundle{whole.readers + members.begin, members.size(), members.size() > 1 ? whole.shared : 0};
      const Range spans = bundle.spans(op);
      if (span_cuts > 1) {
        bundle.kept =
            std::exchange(kept_floats, kept_floats + spans.size() * kv * Decoder<T>::span_floats(op.heads, bundle));
        to_merge.push_back(bundle);
      }
      for_pieces(spans, ceil_div(spans.size(), span_cuts), [&](Range some) { tasks.emplace_back(bundle, some); });
    });
  }
  float* kept = pool.shared.get(kept_floats);
  const auto for_heads = [&](size_t items, const auto& begin, const auto& use) {
    pool.run_steadily(int64_t(items) * kv, Arena::floats_for<Decoder<T>>(op, 0, most), begin,
                      [&](int64_t task, float* memory) {
                        Arena arena{memory};
                        use(Decoder<T>(arena, op, int(task % kv), most), task / kv);
                      });
  };
  for_heads(
      tasks.size(), [&] { errands.reset(2 * kPageTokens * op.heads.dim * sizeof(T)); },
      [&](Decoder<T> decoder, int64_t i) { decoder.attend(tasks[i].first, tasks[i].second, kept, next); });
  if (!to_merge.empty())
    for_heads(to_merge.size(), [] {}, [&](Decoder<T> decoder, int64_t i) { decoder.merge(to_merge[i], kept); });
}

}  // namespace
}  // namespace rl::attend

namespace rl {

void run(Pool& pool, const PagedAttention& op, const PagedAttention* next) {
  const bool is_alike =
      next && next->cache.rows == op.cache.rows && next->cache.cols == op.cache.cols && next->window == op.window;
  std::vector<attend::Reader> readers = attend::readers_of(op);
  const auto is_one_row = [](const attend::Reader& reader) { return reader.positions.size() == 1; };
  const int64_t single = std::partition(readers.begin(), readers.end(), is_one_row) - readers.begin();
  const int64_t longer = int64_t(readers.size()) - single;
  with_type(op.y.type, [&](auto type) {
    if (single > 0) attend::decode<decltype(type)>(pool, op, readers.data(), single, is_alike ? next : nullptr);
    if (longer > 0) attend::fill<decltype(type)>(pool, op, readers.data() + single, longer);
  });
}

}  // namespace rl
