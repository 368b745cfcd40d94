// deltaRuleBackward, in the notation of delta_rule.h and in fp32. A task is a team's, and takes one head of a tree.
//
// It goes forward through each segment, keeping every u and the state before each chunk of 32 rows, and then back, a
// chunk at a time. G is the gradient to the state. A parent goes back after its children, from the sum of their G, in
// their order. Heads that share a query and a key are added in a second step, which rounds them once.
#pragma once

#include "delta_rule.h"

namespace rl::team {

// One head's part of `room`.
struct DeltaRoom {
  float *u, *d_keys, *d_queries, *states;

  RL_SHARED DeltaRoom(const DeltaRuleBackward& op, int head) {
    const int64_t rows = op.room.rows;
    u = op.room.row<float>() + head * rows * op.room_floats();
    d_keys = u + rows * op.value_dim, d_queries = d_keys + rows * op.key_dim, states = d_queries + rows * op.key_dim;
  }
};

struct BackwardMemory {
  static constexpr int C = Delta::kBackChunk;
  // With keys' rows first and then queries': the rows themselves and their gradients; the gradients to their products
  // with S; and their decayed products with the chunk's keys, with the gradients to those.
  float *rows, *d_rows, *d_recalled, *weights, *d_weights;
  // D(t, s), and for each token the gradient to its key through the chunk's last state.
  float *decays, *d_written;
  float *alphas, *betas, *gammas, *through_start, *through_end, *dots;
  float *columns, *transposed;
  // For each depth of a tree: the state that its segments start from, and G.
  float *starts, *gradients;
  int floats;

  RL_SHARED BackwardMemory(const Delta& op, float* memory) {
    const int K = op.key_dim, V = op.value_dim;
    Dealer deal{memory};
    rows = deal.take(2 * C * K), d_rows = deal.take(2 * C * K), d_recalled = deal.take(2 * C * V);
    weights = deal.take(2 * C * C), d_weights = deal.take(2 * C * C), decays = deal.take(C * C);
    d_written = deal.take(C * most(K, V)), columns = deal.take(C * most(K, V)), transposed = deal.take(K * V);
    alphas = deal.take(C), betas = deal.take(C), gammas = deal.take(C);
    through_start = deal.take(2 * C), through_end = deal.take(C), dots = deal.take(K + 16);
    starts = deal.take(3 * K * V), gradients = deal.take(3 * K * V);
    floats = deal.used;
  }
};

// Writes the gradient to a row's query or key number `index`, from `gradient(i)` to its normalised form.
template <class Team, class T, class Gradient>
RL_TEAM void through_length(const DeltaRuleBackward& op, int row, int index, Gradient gradient) {
  const int K = op.key_dim;
  const T* x = op.qkv.row<T>(row) + index * K;
  T* dx = op.d_qkv.row<T>(row) + index * K;
  const float inverse = 1 / sqrtf(sum_of_squares<Team>(x, K) + kKeyEps);
  const float scale = index < op.key_heads ? 1 / sqrtf(float(K)) : 1;
  const float dot = Team::sum(K, [=](int i) { return gradient(i) * Team::load(x + i); });
  Team::each(
      K, [=](int i) { Team::store(dx + i, rms_norm_gradient(gradient(i), Team::load(x + i), inverse, dot) * scale); });
}

// The work on one chunk, of `n` rows from `row`.
template <class Team, class T> struct DeltaChunk {
  static constexpr int C = Delta::kBackChunk;
  const DeltaRuleBackward& op;
  int head;
  BackwardMemory m;
  int row, n;

  RL_TEAM float* u() const { return DeltaRoom(op, head).u + int64_t{row} * op.value_dim; }

  RL_TEAM static void scale_rows(float* to, const float* from, int count, int cols, const float* scales, int period) {
    Team::rows(count, [=](int t) {
      const float scale = scales[t % period];
      Team::each(cols, [=](int i) { Team::store(to + t * cols + i, Team::load(from + t * cols + i) * scale); });
    });
  }

  // Multiplies each of `count` rows of a [·, C] matrix by D, and leaves zeros where a token does not see another.
  RL_TEAM void mask(float* matrix, int count) const {
    Team::rows(count, [&](int r) {
      const float* decays = m.decays + (r < n ? r : r - n) * C;
      float* values = matrix + r * C;
      Team::each(C, [=](int s) { Team::store(values + s, Team::load(values + s) * Team::load(decays + s)); });
    });
    Team::scalars(n, [&](int t) { matrix[t * C + t] = 0; });
  }

  // The rows after the chunk's own must be finite, as they meet zeros.
  RL_TEAM void to_columns(const float* from, int cols) const {
    float* padded = m.d_written;
    if (n < C) copy<Team>(padded, from, n * cols), clear<Team>(padded + n * cols, (C - n) * cols);
    Team::transpose(m.columns, C, n < C ? padded : from, C, cols);
  }

  RL_TEAM void prepare(bool queries) const {
    const int K = op.key_dim, count = queries ? 2 * n : n;
    DeltaInputs<Team, T>{op, head}.read(row, n, queries, m.rows, m.alphas, m.betas);
    Team::scalars(C + 1, [m = m, n = n](int s) {
      float decay = s == C;
      for (int t = 0; t < n; t++)
        (s == C ? m.gammas[t] : m.decays[t * C + s]) = decay = s == t ? 1 : decay * m.alphas[t];
    });
    to_columns(m.rows, K);
    Team::multiply({m.weights, {m.rows, K}, m.columns, count, K, C});
    mask(m.weights, count);
  }

  // Keeps each u, and writes the state after the chunk to `next`, if that is given. It may be `state`.
  RL_TEAM void forward(const float* state, float* next) const {
    const int K = op.key_dim, V = op.value_dim;
    float* u = this->u();
    prepare(false);
    Team::multiply({u, {m.rows, K}, state, n, K, V});
    Team::rows(n, [&](int t) {
      const float gamma = m.gammas[t], beta = m.betas[t];
      const T* value = DeltaInputs<Team, T>{op, head}.value(row + t);
      float *own = u + t * V, *weights = m.weights + t * C;
      Team::each(V, [=](int i) { Team::store(own + i, (Team::load(value + i) - Team::load(own + i) * gamma) * beta); });
      Team::each(C, [=](int s) { Team::store(weights + s, Team::load(weights + s) * -beta); });
    });
    for (int t = 1; t < n; t++) Team::multiply({u + t * V, {m.weights + t * C, C}, u, 1, t, V, kAdded});
    if (!next) return;
    scale_rows(m.rows, m.rows, n, K, m.decays + (n - 1) * C, n);
    copy<Team>(next, state, K * V, m.gammas[n - 1]);
    Team::multiply({next, View{m.rows, K}.transposed(), u, K, n, V, kAdded});
  }

  // Writes the gradients to v and b, and leaves −dv and then dy in `d_recalled`.
  RL_TEAM void to_values(const float* G) const {
    const DeltaInputs<Team, T> in{op, head};
    const int K = op.key_dim, V = op.value_dim;
    float *du = m.d_recalled, *dy = du + n * V;
    Team::rows(n, [&](int t) {
      const T* from = op.dy.row<T>(row + t) + head * V;
      Team::each(V, [=](int i) { Team::store(dy + t * V + i, Team::load(from + i)); });
    });
    scale_rows(m.d_rows, m.rows, n, K, m.decays + (n - 1) * C, n);
    Team::multiply({du, {m.d_rows, K}, G, n, K, V});
    Team::multiply({du, View{m.weights + n * C, C}.transposed(), dy, n, n, V, kAdded});
    Team::scalars(n, [&](int t) { m.through_end[t] = -m.betas[t]; });
    scale_rows(m.d_weights, m.weights, n, C, m.through_end, n);
    for (int t = n - 2; t >= 0; t--)
      Team::multiply({du + t * V, {m.d_weights + (t + 1) * C + t, 1, C}, du + (t + 1) * V, 1, n - 1 - t, V, kAdded});
    Team::rows(n, [&](int t) {
      const float beta = m.betas[t], *u = this->u() + t * V;
      float* own = du + t * V;
      const float dot = Team::sum(V, [=](int i) { return Team::load(own + i) * Team::load(u + i); });
      store_as(op.d_controls.row<T>(row + t) + in.b_column(), dot * in.sigmoid(-in.b(row + t)));
      T* dv = op.d_qkv.row<T>(row + t) + in.value_column();
      Team::each(V, [=](int i) {
        Team::store(dv + i, Team::load(own + i) * beta);
        Team::store(own + i, Team::load(own + i) * -beta);
      });
    });
  }

  RL_TEAM static void row_dots(float* to, const float* a, const float* b, int count, int cols) {
    Team::rows(count, [=](int r) {
      to[r] = Team::sum(cols, [=](int i) { return Team::load(a + r * cols + i) * Team::load(b + r * cols + i); });
    });
  }

  // A token's decay acts on every path from before it to itself or later. Those are summed, and none is subtracted.
  RL_TEAM void to_decays(const float* state, const float* G) const {
    const DeltaInputs<Team, T> in{op, head};
    const int K = op.key_dim;
    row_dots(m.through_start, m.rows, m.d_rows, 2 * n, K);
    row_dots(m.through_end, m.rows, m.d_written, n, K);
    row_dots(m.dots, state, G, K, op.value_dim);
    // Row t of `weights` becomes what leaves each token and arrives at t or later.
    Team::scalars(C + 1, [m = m, n = n, K](int s) {
      float total = s < n ? m.through_end[s] : 0;
      for (int k = 0; s == C && k < K; k++) total += m.dots[k] * m.gammas[n - 1];
      for (int t = n - 1; t >= 0; t--) {
        const int key = t * C + s, query = key + n * C;
        if (s == C)
          m.through_start[t] = total += m.through_start[t] + m.through_start[n + t];
        else if (s < t)
          m.weights[key] = total += m.weights[key] * m.d_weights[key] + m.weights[query] * m.d_weights[query];
      }
    });
    Team::scalars(n, [&](int t) {
      float total = m.through_start[t];
      for (int s = 0; s < t; s++) total += m.weights[t * C + s];
      const float slope = -in.rate() * in.sigmoid(in.shifted_a(row + t));
      store_as(op.d_controls.row<T>(row + t) + in.b_column() + op.heads, total * slope);
    });
  }

  // Turns `G` from the gradient to the state after the chunk into that to `state`.
  RL_TEAM void backward(const float* state, float* G) const {
    const int K = op.key_dim, V = op.value_dim;
    prepare(true);
    to_values(G);
    to_columns(u(), V);
    Team::multiply({m.d_weights, {m.d_recalled, V}, m.columns, 2 * n, V, C});
    scale_rows(m.d_recalled, m.d_recalled, 2 * n, V, m.gammas, n);
    Team::transpose(m.transposed, K, state, K, V);
    Team::multiply({m.d_rows, {m.d_recalled, V}, m.transposed, 2 * n, V, K});
    Team::transpose(m.transposed, K, G, K, V);
    Team::multiply({m.d_written, {u(), V}, m.transposed, n, V, K});
    scale_rows(m.d_written, m.d_written, n, K, m.decays + (n - 1) * C, n);
    to_decays(state, G);

    mask(m.d_weights, 2 * n);
    Team::multiply({m.d_rows, {m.d_weights, C}, m.rows, 2 * n, n, K, kAdded});
    Team::multiply({m.d_written, View{m.d_weights, C}.transposed(), m.rows, n, 2 * n, K, kAdded});
    add<Team>(m.d_rows, m.d_written, n * K);
    Team::rows(2 * n, [&](int r) {
      const float* gradient = m.d_rows + r * K;
      const auto read = [=](int i) { return Team::load(gradient + i); };
      const int own = row + (r < n ? r : r - n);
      if (op.heads == op.key_heads) return through_length<Team, T>(op, own, r < n ? op.heads + head : head, read);
      const DeltaRoom room(op, head);
      float* to = (r < n ? room.d_keys : room.d_queries) + int64_t{own} * K;
      Team::each(K, [=](int i) { Team::store(to + i, read(i)); });
    });
    copy<Team>(G, G, K * V, m.gammas[n - 1]);
    Team::multiply({G, View{m.rows, K}.transposed(), m.d_recalled, K, 2 * n, V, kAdded});
  }
};

// Two rows of the stem, each with the state before it and the gradient that waits there. Row 0 stands for none.
struct Waiting {
  float* marks;
  int matrix, first, second;

  RL_SHARED bool has(int row) const { return row > 0 && (row == first || row == second); }
  RL_SHARED float* state(int row) const { return marks + Delta::kHeader + (row == first ? 0 : 2) * matrix; }
  RL_SHARED float* gradient(int row) const { return state(row) + matrix; }
  RL_SHARED int last_before(int row) const { return most(first < row ? first : 0, second < row ? second : 0); }
  RL_SHARED int next_after(int row) const {
    return least(first > row ? first : INT32_MAX, second > row ? second : INT32_MAX);
  }
};

constexpr const char* kTooManyMarks = "gradients already wait at two other rows";

template <class Team, class T> struct DeltaBackward {
  static constexpr int C = Delta::kBackChunk;
  const DeltaRuleBackward& op;
  int head;
  BackwardMemory m;

  RL_TEAM float* kept(int row) const { return DeltaRoom(op, head).states + int64_t{row / C - 1} * op.matrix(); }

  // Rows `first…end` in chunks, which end at multiples of C and where gradients wait.
  RL_TEAM void forward(int first, int end, const float* state, float* last, const Waiting& waiting) const {
    for (int row = first, stop; row < end; row = stop) {
      stop = least(least(end, row / C * C + C), waiting.next_after(row));
      float* next = stop == end ? last : waiting.has(stop) ? nullptr : kept(stop);
      DeltaChunk<Team, T>{op, head, m, row, stop - row}.forward(state, next);
      state = waiting.has(stop) ? waiting.state(stop) : next;
    }
  }

  RL_TEAM void backward(int first, int end, const float* start, float* G, const Waiting& waiting) const {
    for (int stop = end, row; stop > first; stop = row) {
      if (waiting.has(stop)) add<Team>(G, waiting.gradient(stop), op.matrix());
      row = most(most(first, (stop - 1) / C * C), waiting.last_before(stop));
      const float* state = row == first ? start : waiting.has(row) ? waiting.state(row) : kept(row);
      DeltaChunk<Team, T>{op, head, m, row, stop - row}.backward(state, G);
    }
  }

  // Returns false if there is no mark left for the skipped rows.
  RL_TEAM bool tree(int root) const {
    const Tree tree(op.pasts);
    if (tree.parent(root) >= 0) return true;
    const int size = op.matrix(), skipped = root == 0 ? op.pasts.skipped : 0;
    float* marks = op.marks && root == 0 ? op.marks.row<float>() + int64_t{head} * op.mark_floats(false) : nullptr;
    int32_t* marked = reinterpret_cast<int32_t*>(marks);
    const auto inherited = [&](int i) {
      return marks && marked[i] > 0 && marked[i] <= op.pasts.inherited ? marked[i] : 0;
    };
    Waiting waiting{marks, size, inherited(0), inherited(1)};
    clear<Team>(m.starts, size);
    if (skipped > 0 && !waiting.has(skipped)) {
      if (waiting.first > 0 && waiting.second > 0) return false;
      const int from = waiting.last_before(skipped);
      (waiting.first == 0 ? waiting.first : waiting.second) = skipped;
      forward(from, skipped, from > 0 ? waiting.state(from) : m.starts, waiting.state(skipped), waiting);
      clear<Team>(waiting.gradient(skipped), size);
    }

    // A segment at the cut starts from the state after the skipped rows, and its gradient waits there.
    const auto is_at_cut = [&](int s) { return skipped > 0 && tree.position(s) <= skipped; };
    const auto start_of = [&](int s) {
      return is_at_cut(s) ? waiting.state(skipped) : m.starts + tree.depth(s) * size;
    };
    for (int s = root;; s++) {
      const bool is_over = s > root && !tree.descends(s, root);
      for (int open = s - 1; s > root && open != (is_over ? -1 : tree.parent(s)); open = tree.parent(open)) {
        if (tree.end(open) <= skipped) continue;
        float* G = m.gradients + tree.depth(open) * size;
        backward(most(tree.start(open), skipped), tree.end(open), start_of(open), G, waiting);
        if (is_at_cut(open) || open != root) add<Team>(is_at_cut(open) ? waiting.gradient(skipped) : G - size, G, size);
      }
      if (is_over) break;
      if (tree.end(s) <= skipped) continue;
      float* last = tree.descends(s + 1, s) ? m.starts + (tree.depth(s) + 1) * size : nullptr;
      forward(most(tree.start(s), skipped), tree.end(s), start_of(s), last, waiting);
      clear<Team>(m.gradients + tree.depth(s) * size, size);
    }
    if (marks) {
      Team::scalars(2, [=](int i) {
        const int row = i == 0 ? waiting.first : waiting.second;
        marked[i] = row <= skipped ? row : 0;
      });
    }
    return true;
  }
};

// The second step, for one warp or thread. `index` counts a row's queries and then its keys.
template <class Team, class T> RL_TEAM void to_shared_head(const DeltaRuleBackward& op, int row, int index) {
  const int group = op.heads / op.key_heads;
  const DeltaRoom room(op, index % op.key_heads * group);
  const float* first = (index < op.key_heads ? room.d_queries : room.d_keys) + int64_t{row} * op.key_dim;
  const int64_t step = op.room.rows * op.room_floats();
  through_length<Team, T>(op, row, index, [=](int i) {
    auto total = Team::load(first + i);
    for (int head = 1; head < group; head++) total += Team::load(first + head * step + i);
    return total;
  });
}

}  // namespace rl::team
