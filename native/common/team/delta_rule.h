// deltaRule, in chunks of 16 positions and in fp32. A task is a team's, and takes one head of a tree or of a sequence.
//
// Let S be the state before a chunk, γ(t) the decay from there to token t, and D(t, s) the decay from token s to t.
// Token t adds k(t)·u(t)ᵀ to the state, where
//
//   u(t) = β(t) · (v(t) − γ(t)·Sᵀk(t) − Σ over s < t of D(t, s)·(k(t)·k(s))·u(s))
//   y(t) = γ(t)·Sᵀq(t) + Σ over s ≤ t of D(t, s)·(q(t)·k(s))·u(s)
//
// So a state is held as S, with the k, u and decays of the unfinished chunk, and S is written only when a chunk ends.
// Chunks start at multiples of 16, and each sum is a chain in a fixed order, so it does not matter how many of a
// chunk's tokens come at once.
//
// Updating S at each token would be as fast going forward. Chunks nearly halve decoding's traffic to memory, and let
// the backward pass use the same micro-kernel.
#pragma once

#include "gate.h"
#include "pasts.h"

namespace rl::team {

constexpr float kKeyEps = 1e-6f;

// One head's inputs.
template <class Team, class T> struct DeltaInputs {
  const Delta& op;
  int head;

  RL_TEAM const T* query(int row) const { return op.qkv.row<T>(row) + head / (op.heads / op.key_heads) * op.key_dim; }
  RL_TEAM const T* key(int row) const { return query(row) + op.key_heads * op.key_dim; }
  RL_TEAM int value_column() const { return 2 * op.key_heads * op.key_dim + head * op.value_dim; }
  RL_TEAM const T* value(int row) const { return op.qkv.row<T>(row) + value_column(); }
  RL_TEAM int64_t b_column() const { return op.controls.cols - 2 * op.heads + head; }
  RL_TEAM float b(int row) const { return to_float(op.controls.row<T>(row)[b_column()]); }
  RL_TEAM float rate() const { return expf(op.decays.row<float>()[head]); }
  RL_TEAM float shifted_a(int row) const {
    return to_float(op.controls.row<T>(row)[b_column() + op.heads]) + op.decays.row<float>(1)[head];
  }

  RL_TEAM static float sigmoid(float x) { return 1 / (1 + expf(-x)); }
  RL_TEAM float decay(int row) const {
    const float a = shifted_a(row);
    return expf(-rate() * (a > 20 ? a : log1pf(expf(a))));
  }

  RL_TEAM void normalise(float* to, const T* from, float scale) const {
    const float factor = scale / sqrtf(sum_of_squares<Team>(from, op.key_dim) + kKeyEps);
    Team::each(op.key_dim, [=](int i) { Team::store(to + i, Team::load(from + i) * factor); });
  }

  // Puts `count` keys in `to`, and then their queries if they are wanted.
  RL_TEAM void read(int row, int count, bool queries, float* to, float* alphas, float* betas) const {
    const float scale = 1 / sqrtf(float(op.key_dim));
    Team::rows(queries ? 2 * count : count, [&](int t) {
      normalise(to + t * op.key_dim, t < count ? key(row + t) : query(row + t - count), t < count ? 1 : scale);
    });
    Team::scalars(count, [&](int t) { alphas[t] = decay(row + t), betas[t] = sigmoid(b(row + t)); });
  }
};

struct ForwardMemory {
  static constexpr int C = Delta::kChunk;
  // With keys' rows first and then queries': the rows themselves, their products with S, and those with the chunk's
  // keys.
  float *rows, *recalled, *weights;
  float *key_columns, *alphas, *betas, *gammas;
  // A state for each depth of a tree.
  float* states;
  int floats;

  RL_SHARED ForwardMemory(const Delta& op, float* memory) {
    Dealer deal{memory};
    rows = deal.take(2 * C * op.key_dim), recalled = deal.take(2 * C * op.value_dim), weights = deal.take(2 * C * C);
    key_columns = deal.take(op.key_dim * C), alphas = deal.take(C), betas = deal.take(C), gammas = deal.take(C);
    states = deal.take(op.pasts.states ? 0 : 3 * op.state());
    floats = deal.used;
  }
};

template <class Team, class T> struct DeltaForward {
  static constexpr int C = Delta::kChunk;
  const DeltaRule& op;
  int head;
  ForwardMemory memory;

  // Takes `n` tokens from `row` on, into a chunk that has `held` already.
  RL_TEAM void take(float* state, int row, int held, int n) const {
    const DeltaInputs<Team, T> in{op, head};
    const ForwardMemory m = memory;
    const int K = op.key_dim, V = op.value_dim;
    // `decays` has D(last, s), and then γ(last).
    float *keys = state + K * V, *u = keys + C * K, *decays = u + C * V, *y = m.recalled + n * V;
    in.read(row, n, true, m.rows, m.alphas, m.betas);
    Team::multiply({m.recalled, {m.rows, K}, state, 2 * n, K, V});
    copy<Team>(keys + held * K, m.rows, n * K);
    Team::transpose(m.key_columns, C, keys, C, K);
    Team::multiply({m.weights, {m.rows, K}, m.key_columns, 2 * n, K, C});
    Team::scalars(C + 1, [=](int s) {
      float decay = s < held || (s == C && held > 0) ? decays[s] : 1;
      for (int t = 0; t < n; t++) {
        const bool is_earlier = s < held + t;
        if (is_earlier || s == C) decay *= m.alphas[t];
        if (s == C) {
          m.gammas[t] = decay;
          continue;
        }
        float &of_key = m.weights[t * C + s], &of_query = m.weights[(n + t) * C + s];
        of_key = is_earlier ? -m.betas[t] * decay * of_key : 0;
        of_query = s <= held + t ? decay * of_query : 0;
      }
      decays[s] = decay;
    });
    Team::rows(n, [&](int t) {
      const float gamma = m.gammas[t], beta = m.betas[t], *recalled = m.recalled + t * V;
      const T* value = in.value(row + t);
      float *own = u + (held + t) * V, *out = y + t * V;
      Team::each(V, [=](int i) {
        Team::store(own + i, (Team::load(value + i) - Team::load(recalled + i) * gamma) * beta);
        Team::store(out + i, Team::load(out + i) * gamma);
      });
    });
    for (int t = held == 0; t < n; t++)
      Team::multiply({u + (held + t) * V, {m.weights + t * C, C}, u, 1, held + t, V, kAdded});
    Team::multiply({y, {m.weights + n * C, C}, u, n, held + n, V, kAdded});
    Team::rows(n, [&](int t) {
      T* to = op.y.row<T>(row + t) + head * V;
      if (row + t >= op.pasts.skipped) Team::each(V, [=](int i) { Team::store(to + i, Team::load(y + t * V + i)); });
    });
    if (held + n < C) return;
    Team::rows(C, [=](int s) {
      const float decay = decays[s];
      Team::each(K, [=](int i) { Team::store(keys + s * K + i, Team::load(keys + s * K + i) * decay); });
    });
    copy<Team>(state, state, K * V, decays[C]);
    Team::multiply({state, View{keys, K}.transposed(), u, K, C, V, kAdded});
  }

  RL_TEAM void advance(float* state, int row, int end, int position) const {
    if (position == 0) clear<Team>(state, op.matrix());
    for (int n; row < end; row += n, position += n)
      take(state, row, position % C, n = least(end - row, C - position % C));
  }

  RL_TEAM void sequence(int s) const {
    const Visit visit(op.pasts, s);
    if (visit.is_masked()) {
      T* y = op.y.row<T>(visit.start) + head * op.value_dim;
      return Team::scalars(op.value_dim, [=](int i) { y[i] = T{}; });
    }
    const Tensor& states = op.pasts.states;
    float* state = states.row<float>(visit.slot) + head * op.state();
    if (visit.source != visit.slot) copy<Team>(state, states.row<float>(visit.source) + head * op.state(), op.state());
    advance(state, visit.start, visit.start + visit.length, visit.position);
  }

  // The first two segments may be skipped in the next run. For each, the marks hold the row at which its last chunk
  // starts, and the state there.
  RL_TEAM void tree(int root) const {
    const Tree tree(op.pasts);
    float* marks = op.marks && root == 0 ? op.marks.row<float>() + int64_t{head} * op.mark_floats(true) : nullptr;
    int32_t* marked = reinterpret_cast<int32_t*>(marks);
    int first_mark = 0, second_mark = 0;
    for (int s = root; s == root || tree.descends(s, root); s++) {
      float* state = memory.states + tree.depth(s) * op.state();
      if (s != root) copy<Team>(state, state - op.state(), op.state());
      int row = tree.start(s), position = tree.position(s);
      const int mark = tree.end(s) / C * C;
      const bool is_marked = marks && s < 2 && tree.descends(s + 1, s) && mark > row;
      // There is one call of `advance`, as each is a copy of it in a GPU's code.
      for (int part = !is_marked; part < 2; part++) {
        float* noted = part == 0 ? marks + Delta::kHeader + s * op.matrix() : nullptr;
        const int end = noted ? mark : tree.end(s);
        const bool is_known = noted && mark <= op.pasts.skipped && marked[s] == mark;
        if (!is_known) advance(state, row, end, position);
        if (noted) copy<Team>(is_known ? state : noted, is_known ? noted : state, op.matrix());
        row = position = end;
      }
      if (is_marked) (s == 0 ? first_mark : second_mark) = mark;
    }
    if (marks) Team::scalars(2, [=](int s) { marked[s] = s == 0 ? first_mark : second_mark; });
  }

  RL_TEAM void run(int span) const {
    if (op.pasts.states)
      sequence(span);
    else if (Tree(op.pasts).parent(span) < 0)
      tree(span);
  }
};

}  // namespace rl::team
