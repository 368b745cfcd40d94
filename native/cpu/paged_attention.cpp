// pagedAttention. For each key head, a page holds its keys as [dim][kPageTokens] and then its values as
// [kPageTokens][dim], which is how the micro-kernel reads them.
#include "attend.h"
#include "kernels.h"

namespace rl {
namespace {

// One sequence's part of the cache, for one key head.
template <class T> struct Cached {
  const PagedAttention& op;
  const Sequence& sequence;
  const int32_t* table;
  int kv_head;

  int64_t half() const { return int64_t{op.heads.dim} * kPageTokens; }
  T* page(int64_t cell) const { return op.cache.row<T>(table[cell / kPageTokens]) + 2 * kv_head * half(); }

  void put(int64_t token, int64_t position) const {
    const int64_t cell = cache_cell(position, sequence.prefix_length), slot = cell % kPageTokens, dim = op.heads.dim;
    const T *row = op.qkv.row<T>(token), *key = row + op.heads.key_column(kv_head);
    T* to = page(cell);
    for (int64_t d = 0; d < dim; d++) to[d * kPageTokens + slot] = key[d];
    convert(to + half() + slot * dim, row + op.heads.value_column(kv_head), dim);
  }

  KeyPage<T> operator()(int64_t position) const {
    const int64_t cell = cache_cell(position, sequence.prefix_length);
    const T* start = page(cell);
    position -= cell % kPageTokens;
    const int64_t left = sequence.prefix_length - position;
    return {start, start + half(), position, left > 0 ? std::min<int64_t>(left, kPageTokens) : kPageTokens};
  }
};

// Returns the most keys that any query sees.
int64_t check_sequences(const PagedAttention& op) {
  require_cover<Sequence>(op.sequences, op.y.rows);
  int64_t most = 0;
  for (int64_t s = 0; s < op.sequences.rows; s++) {
    const Sequence& sequence = static_cast<const Sequence*>(op.sequences.data)[s];
    const int32_t* positions = op.positions.row<int32_t>(sequence.start);
    if (sequence.length == 1 && positions[0] == -1) continue;
    require(positions[0] >= 0 && sequence.prefix_length >= 0, "a position or a prefix length is negative");
    for (int64_t i = 1; i < sequence.length; i++)
      require(positions[i] == positions[0] + i, "positions are not consecutive");
    const int64_t last = positions[sequence.length - 1],
                  pages = cache_cell(last, sequence.prefix_length) / kPageTokens + 1;
    require(pages <= op.page_table.cols, "a position is past the end of the page table");
    const Tensor used{op.page_table.row<int32_t>(s), DType::i32, pages, 1};
    require_indices(used, 0, op.cache.rows, "a page is outside the cache");
    most = std::max(most, last + 1);
  }
  return most;
}

}  // namespace

void run(Pool& pool, const PagedAttention& op) {
  const Heads& heads = op.heads;
  const int64_t floats = Queries::floats(heads, check_sequences(op)), sequences = op.sequences.rows;
  with_type(op.y.type, [&](auto type) {
    using T = decltype(type);
    // Neighbouring tasks have the same head, so a group's shared pages are still in the cache for its next row.
    pool.run(sequences * heads.kv, floats, [&](int64_t task, float* memory) {
      const int kv_head = int(task / sequences);
      const Sequence& sequence = static_cast<const Sequence*>(op.sequences.data)[task % sequences];
      const int64_t first = *op.positions.row<int32_t>(sequence.start), width = heads.group() * heads.dim;
      if (first < 0 && op.log_sums)
        std::fill_n(op.log_sums.row<float>(sequence.start) + kv_head * heads.group(), heads.group(), 0.0f);
      if (first < 0) return void(std::fill_n(op.y.row<T>(sequence.start) + kv_head * width, width, T{}));
      const Cached<T> cached{op, sequence, op.page_table.row<int32_t>(task % sequences), kv_head};
      Region{cached.page(0), 1, cached.half() * int64_t{sizeof(T)}}.fetch(INT32_MAX);
      for (int64_t i = 0; op.qkv && i < sequence.length; i++) cached.put(sequence.start + i, first + i);
      const int64_t step = Queries::most_tokens(heads);
      for (int64_t i = 0; i < sequence.length; i += step) {
        const Queries queries{op, kv_head, sequence.start + i, std::min(step, sequence.length - i), first + i};
        attend<T>(queries, cached, memory);
      }
    });
  });
}

}  // namespace rl
