// attention over a flat list of tokens. A task is a piece of a segment and one key head. It copies the keys and values
// that it sees into a page of its own, a span at a time.
#include "attend_segments.h"
#include "kernels.h"

namespace rl::attend {
namespace {

template <class T> struct FlatTask {
  using S = Operand<T>;

  FlatTask(Arena& arena, const Attention& op, int kv_head, int64_t most_tokens)
      : op(op),
        kv_head(kv_head),
        queries(arena, op, kv_head, most_tokens * op.heads.group()),
        keys(arena.take<uint32_t>(kSpan * op.heads.dim / kPerWord<S>)),
        values(arena.take<uint32_t>(kSpan * op.heads.dim / kPerWord<S>)) {}

  void run(const Piece& piece) {
    for (int64_t p = piece.own.begin; p < piece.own.end; p++) queries.add(piece.token(p), p);
    Page<S> page;
    queries.attend_in_order([&](Range positions) {
      positions.begin &= -kLanes;
      const T* rows[kSpan];
      piece.find(rows, op.qkv, op.heads.key_column(kv_head), positions);
      copy_as_strips<S>(keys, rows, positions.size(), op.heads.dim);
      piece.find(rows, op.qkv, op.heads.value_column(kv_head), positions);
      copy_as_values<S>(values, rows, positions.size(), op.heads.dim);
      page = {keys, values, positions.begin, positions.end, op.heads.dim};
      return &page;
    });
  }

  const Attention& op;
  const int kv_head;
  Queries<T, S> queries;
  uint32_t *const keys, *const values;
};

}  // namespace
}  // namespace rl::attend

namespace rl {

void run(Pool& pool, const Attention& op) {
  using namespace attend;
  const int64_t most = tokens_per_task(op.heads, op.y.rows - op.skipped, pool.threads());
  const std::vector<attend::Piece> pieces = pieces_of(op, [=](int64_t) { return most; });
  with_type(op.qkv.type, [&](auto type) {
    using Task = FlatTask<decltype(type)>;
    pool.run(int64_t(pieces.size()) * op.heads.kv, Arena::floats_for<Task>(op, 0, most),
             [&](int64_t task, float* memory) {
               Arena arena{memory};
               Task(arena, op, int(task % op.heads.kv), most).run(pieces[task / op.heads.kv]);
             });
  });
}

}  // namespace rl
