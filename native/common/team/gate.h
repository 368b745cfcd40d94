// gate and gateBackward, in fp32. A task is one warp's or thread's, and takes one head of one row.
#pragma once

#include "team.h"

namespace rl::team {

template <class Team, class T> RL_TEAM float sum_of_squares(const T* x, int count) {
  return Team::sum(count, [=](int i) { return Team::load(x + i) * Team::load(x + i); });
}

template <class Team, class T> RL_TEAM void gate_head(const Gate& op, int64_t row, int head) {
  const T *x = op.x.row<T>(row) + head * op.dim, *gates = op.gates.row<T>(row) + op.gate_column(head);
  const float* gain = op.gain.row<float>();
  const float inverse = gain ? inverse_rms(sum_of_squares<Team>(x, op.dim), op.dim, op.eps) : 1;
  T* y = op.y.row<T>(row) + head * op.dim;
  Team::each(op.dim, [=](int i) {
    const auto gate = Team::load(gates + i), gated = Team::load(x + i) * Team::sigmoid(gate);
    Team::store(y + i, gain ? gated * inverse * Team::load(gain + i) * gate : gated);
  });
}

template <class Team, class T> RL_TEAM void gate_head_backward(const GateBackward& op, int64_t row, int head) {
  const int first = head * op.dim;
  const T *x = op.x.row<T>(row) + first, *dy = op.dy.row<T>(row) + first,
          *gates = op.gates.row<T>(row) + op.gate_column(head);
  T *dx = op.dx.row<T>(row) + first, *d_gates = op.d_gates.row<T>(row) + op.gate_column(head);
  const float* gain = op.gain.row<float>();
  if (!gain) {
    return Team::each(op.dim, [=](int i) {
      const auto sigmoid = Team::sigmoid(Team::load(gates + i)), gradient = Team::load(dy + i) * sigmoid;
      Team::store(dx + i, gradient);
      Team::store(d_gates + i, gradient * Team::load(x + i) * (1.0f - sigmoid));
    });
  }
  const float inverse = inverse_rms(sum_of_squares<Team>(x, op.dim), op.dim, op.eps);
  const float dot = Team::sum(op.dim, [=](int i) {
    const auto gate = Team::load(gates + i);
    return Team::load(dy + i) * Team::load(gain + i) * gate * Team::sigmoid(gate) * Team::load(x + i);
  });
  const float mean_dot = dot / float(op.dim);
  Team::each(op.dim, [=](int i) {
    const auto gate = Team::load(gates + i), sigmoid = Team::sigmoid(gate), value = Team::load(x + i);
    const auto scaled = Team::load(dy + i) * Team::load(gain + i);
    Team::store(dx + i, rms_norm_gradient(scaled * gate * sigmoid, value, inverse, mean_dot));
    Team::store(d_gates + i, scaled * value * inverse * silu_slope(gate, sigmoid));
  });
}

}  // namespace rl::team
