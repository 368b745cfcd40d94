// The ops of recurrent and gated layers, whose kernels are in common/team/. A team is one thread.
#include "common/team/convolve.h"
#include "common/team/delta_rule_backward.h"
#include "exp.h"
#include "kernels.h"
#include "tile.h"

namespace rl {
namespace {

struct Thread {
  using V = Vec;

  template <class T> static RL_INLINE Vec load(const T* from) { return rl::load(from); }
  template <class T> static RL_INLINE void store(T* to, Vec value) { rl::store(to, value); }
  static RL_INLINE Vec splat(float value) { return rl::splat(value); }
  static RL_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return rl::mul_add(a, b, c); }
  static RL_INLINE Vec sigmoid(Vec x) {
    Vec power[] = {-x};
    exponentials(power);
    return 1.0f / (1.0f + power[0]);
  }

  template <class Body> static RL_INLINE __attribute__((flatten)) void each(int count, Body body) {
    for (int i = 0; i < count; i += kLanes) body(i);
  }
  template <class Term> static RL_INLINE __attribute__((flatten)) float sum(int count, Term term) {
    Vec total{};
    for (int i = 0; i < count; i += kLanes) total += term(i);
    return sum_lanes(total);
  }
  template <class Body> static RL_INLINE void rows(int count, Body body) {
    for (int i = 0; i < count; i++) body(i);
  }
  template <class Body> static RL_INLINE void scalars(int count, Body body) { rows(count, body); }

  // Decoding multiplies a key and a query by a state that comes from memory. Whole rows of it are read in order, and
  // the fetches run on into the unfinished chunk that follows. The sums are those of the micro-kernel.
  static constexpr int kStreamVectors = kRegisters / 4, kStreamAhead = 4096;
  static void stream(const team::Product& p) {
    for (int first = 0; first < p.cols; first += kStreamVectors * kLanes) {
      Vec sums[2][kStreamVectors] = {};
      const float *a = p.a.data, *b = p.b + first;
      for (int k = 0; k < p.depth; k++, a += p.a.col, b += p.cols) {
        RL_UNROLL for (int v = 0; v < kStreamVectors; v++) {
          if (v * kLanes % 16 == 0) __builtin_prefetch(b + v * kLanes + kStreamAhead, 0, 2);
          RL_UNROLL for (int r = 0; r < 2; r++) sums[r][v] =
              mul_add(splat(a[r * p.a.row]), load(b + v * kLanes), sums[r][v]);
        }
      }
      RL_UNROLL for (int v = 0; v < kStreamVectors; v++) {
        RL_UNROLL for (int r = 0; r < 2; r++) store(p.c + r * p.cols + first + v * kLanes, sums[r][v]);
      }
    }
  }

  static void multiply(const team::Product& p) {
    if (p.rows == 2 && !p.accumulate && p.cols % (kStreamVectors * kLanes) == 0) return stream(p);
    const int64_t row_bytes = p.cols * sizeof(float);
    rl::multiply<Form::floats>(
        {p.a.data, p.a.row, p.a.col, p.b, row_bytes, p.depth, p.c, p.cols, p.accumulate, p.rows, p.cols / kLanes});
  }

  static void transpose(float* to, int to_cols, const float* from, int rows, int cols) {
    for (int r = 0; r < rows; r += kLanes)
      for (int c = 0; c < cols; c += kLanes) transpose_square(to + c * to_cols + r, to_cols, from + r * cols + c, cols);
  }
};

void require_sound(const Pasts& pasts, bool is_cut = false) {
  require(pasts.spans.rows > 0 || pasts.rows == 0, team::kBadPasts);
  for (int s = 0; s < pasts.spans.rows; s++) require(team::is_sound(pasts, s, is_cut), team::kBadPasts);
}

// Calls `task(type, row, head)` for each head of the rows from `first` on.
template <class Task> void for_heads(Pool& pool, const Tensor& rows, int first, int heads, const Task& task) {
  with_type(rows.type, [&](auto type) {
    pool.for_rows(rows.rows - first, rows.cols, [&](int64_t row) {
      for (int head = 0; head < heads; head++) task(type, int(first + row), head);
    });
  });
}

// A sequence's rows go in order, so its channels are shared out.
constexpr int kSequenceChannels = 512;

}  // namespace

void run(Pool& pool, const Convolve& op) {
  require_sound(op.pasts);
  const int channels = int(op.y.cols), blocks = ceil_div(channels, kSequenceChannels);
  if (!op.pasts.states) {
    return for_heads(pool, op.y, op.pasts.skipped, 1, [&](auto type, int row, int) {
      team::convolve_row<Thread, decltype(type)>(op, row, 0, channels);
    });
  }
  with_type(op.y.type, [&](auto type) {
    const int64_t sequences = op.pasts.spans.rows;
    pool.for_rows(sequences * blocks, kSequenceChannels * ceil_div(op.y.rows + 1, sequences + 1), [&](int64_t task) {
      const int first = int(task % blocks) * kSequenceChannels;
      team::convolve_sequence<Thread, decltype(type)>(op, int(task / blocks), first, kSequenceChannels);
    });
  });
}

void run(Pool& pool, const ConvolveBackward& op) {
  require_sound(op.pasts);
  const int channels = int(op.dy.cols);
  for_heads(pool, op.dy, 0, 1, [&](auto type, int row, int) {
    if (row < op.pasts.skipped) return team::clear_columns<decltype(type)>(op, row, 0, 1);
    team::unwrap_row<Thread, decltype(type)>(op, row, 0, channels);
  });
  for_heads(pool, op.dy, 0, 1,
            [&](auto type, int row, int) { team::gather_row<Thread, decltype(type)>(op, row, 0, channels); });
}

void run(Pool& pool, const DeltaRule& op) {
  require_sound(op.pasts);
  with_type(op.y.type, [&](auto type) {
    pool.run(op.pasts.spans.rows * op.heads, team::ForwardMemory(op, nullptr).floats, [&](int64_t task, float* memory) {
      team::DeltaForward<Thread, decltype(type)>{op, int(task % op.heads), {op, memory}}.run(int(task / op.heads));
    });
  });
}

void run(Pool& pool, const DeltaRuleBackward& op) {
  require_sound(op.pasts, true);
  with_type(op.dy.type, [&](auto type) {
    pool.run(op.pasts.spans.rows * op.heads, team::BackwardMemory(op, nullptr).floats,
             [&](int64_t task, float* memory) {
               const team::DeltaBackward<Thread, decltype(type)> work{op, int(task % op.heads), {op, memory}};
               require(work.tree(int(task / op.heads)), team::kTooManyMarks);
             });
  });
  if (op.heads == op.key_heads) return;
  for_heads(pool, op.qkv, op.pasts.skipped, 2 * op.key_heads,
            [&](auto type, int row, int index) { team::to_shared_head<Thread, decltype(type)>(op, row, index); });
}

void run(Pool& pool, const Gate& op) {
  for_heads(pool, op.x, 0, op.heads,
            [&](auto type, int row, int head) { team::gate_head<Thread, decltype(type)>(op, row, head); });
}

void run(Pool& pool, const GateBackward& op) {
  for_heads(pool, op.x, 0, op.heads,
            [&](auto type, int row, int head) { team::gate_head_backward<Thread, decltype(type)>(op, row, head); });
}

}  // namespace rl
