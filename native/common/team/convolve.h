// convolve and convolveBackward. A sum starts from the bias and takes the taps oldest first, in fp32. A task is one
// warp's or thread's, and takes a block of channels.
#pragma once

#include "pasts.h"

namespace rl::team {

template <class Team, class T> struct Channels {
  using V = typename Team::V;
  static constexpr int kTaps = Convolution::kMaxTaps;
  const float *taps, *bias;
  T* x;
  int64_t x_cols;
  int width, channels, first, count;
  bool gated;

  RL_TEAM Channels(const Convolution& op, int first, int most_count)
      : taps(op.taps.row<float>() + first),
        bias(op.bias ? op.bias.row<float>() + first : nullptr),
        x(op.x.row<T>() + first),
        x_cols(op.x.cols),
        width(int(op.taps.rows)),
        channels(int(op.taps.cols)),
        first(first),
        count(least(most_count, channels - first)),
        gated(op.gated) {}

  // Of a gated row: 0 for `b`, 1 for `c` and 2 for `v`.
  RL_TEAM V part(int row, int index, int i) const { return Team::load(x + row * x_cols + index * channels + i); }
  RL_TEAM V input(int row, int i) const { return gated ? part(row, 0, i) * part(row, 2, i) : part(row, 0, i); }
  RL_TEAM V tap(int distance, int i) const { return Team::load(taps + (width - 1 - distance) * channels + i); }
  RL_TEAM V output(int row, int i, V sum) const { return sum * (gated ? part(row, 1, i) : Team::sigmoid(sum)); }

  // `past` is how many earlier tokens there are, and `earlier(distance)` gives their inputs.
  template <class Earlier> RL_TEAM V sum(int row, int i, int past, Earlier earlier) const {
    V total = bias ? Team::load(bias + i) : Team::splat(0);
    RL_TEAM_UNROLL for (int distance = kTaps - 1; distance > 0; distance--) {
      if (distance < width && distance <= past) total = Team::mul_add(tap(distance, i), earlier(distance), total);
    }
    return Team::mul_add(tap(0, i), input(row, i), total);
  }

  // Calls `use(i, sum)` along a row of segments.
  template <class Use> RL_TEAM void for_sums(const Tree& tree, int row, Use use) const {
    const int s = tree.segment_of(row), past = tree.position(s) + row - tree.start(s);
    const int one = tree.before(s, row, 1), two = tree.before(s, row, 2), three = tree.before(s, row, 3);
    const Channels self = *this;
    Team::each(count, [=](int i) {
      use(i, self.sum(row, i, past, [&](int back) {
        return self.input(back == 1 ? one : back == 2 ? two : three, i);
      }));
    });
  }
};

template <class Team, class T> RL_TEAM void convolve_row(const Convolve& op, int row, int first, int count) {
  const Channels<Team, T> block(op, first, count);
  T* y = op.y.row<T>(row) + first;
  block.for_sums(Tree(op.pasts), row, [=](int i, auto sum) { Team::store(y + i, block.output(row, i, sum)); });
}

// A state holds the last inputs in a ring, by their positions.
template <class Team, class T> RL_TEAM void convolve_sequence(const Convolve& op, int s, int first, int count) {
  const Channels<Team, T> block(op, first, count);
  const Visit visit(op.pasts, s);
  T* y = op.y.row<T>(visit.start) + first;
  if (visit.is_masked()) return Team::each(block.count, [=](int i) { Team::store(y + i, Team::splat(0)); });
  const int ring = block.width - 1, channels = block.channels;
  float* state = op.pasts.states.row<float>(visit.slot) + first;
  const float* source = op.pasts.states.row<float>(visit.source) + first;
  for (int cell = 0; source != state && cell < ring * channels; cell += channels)
    Team::each(block.count, [=](int i) { Team::store(state + cell + i, Team::load(source + cell + i)); });
  for (int t = 0; t < visit.length; t++, y += channels) {
    const int row = visit.start + t, position = visit.position + t, cell = position % ring;
    Team::each(block.count, [=](int i) {
      const auto sum = block.sum(row, i, position, [&](int back) {
        return Team::load(state + (cell - back + (cell < back ? ring : 0)) * channels + i);
      });
      Team::store(state + cell * channels + i, block.input(row, i));
      Team::store(y + i, block.output(row, i, sum));
    });
  }
}

// The first half of the backward pass: `dy` becomes the gradient to the sum.
template <class Team, class T> RL_TEAM void unwrap_row(const ConvolveBackward& op, int row, int first, int count) {
  const Channels<Team, T> block(op, first, count);
  T *dy = op.dy.row<T>(row) + first, *d_gate = op.dx.row<T>(row) + block.channels + first;
  block.for_sums(Tree(op.pasts), row, [=](int i, auto sum) {
    const auto gradient = Team::load(dy + i);
    if (block.gated) {
      Team::store(d_gate + i, gradient * sum);
      Team::store(dy + i, gradient * block.part(row, 1, i));
    } else {
      Team::store(dy + i, gradient * silu_slope(sum, Team::sigmoid(sum)));
    }
  });
}

// The second half: a row's input gathers from the sums that it is in, its segment's first and then its descendants'.
template <class Team, class T> RL_TEAM void gather_row(const ConvolveBackward& op, int row, int first, int count) {
  const Channels<Team, T> block(op, first, count);
  const Tree tree(op.pasts);
  const int s = tree.segment_of(row), left = tree.end(s) - row, skipped = op.pasts.skipped;
  const int64_t channels = block.channels;
  const T* dy = op.dy.row<T>() + first;
  T* dx = op.dx.row<T>(row) + first;
  Team::each(block.count, [=](int i) {
    auto total = Team::splat(0);
    const auto take = [&](int start, int length, int gap) {
      RL_TEAM_UNROLL for (int j = 0; j < Convolution::kMaxTaps; j++) {
        if (j < length && gap + j < block.width && start + j >= skipped)
          total = Team::mul_add(block.tap(gap + j, i), Team::load(dy + (start + j) * channels + i), total);
      }
    };
    take(row, left, 0);
    for (int later = s + 1; left < block.width && tree.descends(later, s); later++)
      take(tree.start(later), tree.length(later), left + tree.position(later) - tree.position(s) - tree.length(s));
    Team::store(dx + i, block.gated ? total * block.part(row, 2, i) : total);
    if (block.gated) Team::store(dx + 2 * channels + i, total * block.part(row, 0, i));
  });
}

// Before both halves, for a skipped row.
template <class T> RL_TEAM void clear_columns(const ConvolveBackward& op, int row, int first, int step) {
  T* dx = op.dx.row<T>(row);
  for (int64_t i = op.taps.cols + first, end = op.dx.cols; i < end; i += step) dx[i] = T{};
}

}  // namespace rl::team
