#include "operands.h"

#include "kernels.h"

namespace rl {
namespace {

int lanes_in(int64_t count) { return int(std::clamp<int64_t>(count, 0, kLanes)); }

template <class T> RL_INLINE Words pairs_at(const T* low, const T* high) {
  if constexpr (sizeof(T) == 2) return widen(load_bits<Halves>(low)) | widen(load_bits<Halves>(high)) << 16;
  return paired(load(low), load(high));
}

template <class To, class From>
void copy_straight(float* to, int64_t stride, const View& view, Range rows, Range cols) {
  const int64_t size = std::min(cols.size, view.cols() - cols.first), from_row = view.tensor.cols;
  const From* from = view.at<From>(rows.first, cols.first);
  for (int64_t k = 0; k < rows.size; k += kPerWord<To>, to += stride, from += kPerWord<To> * from_row) {
    const bool has_second = k + 1 < rows.size;
    for_lanes(size, [=](int64_t j, int n) {
      if (kPerWord<To> == 1)
        store(to + j, load(from + j, n));
      else if (has_second && n == kLanes)
        store_bits(to + j, pairs_at(from + j, from + from_row + j));
      else
        store_bits(to + j, paired(load(from + j, n), has_second ? load(from + from_row + j, n) : Vec{}));
    });
  }
}

template <class To, class From>
void copy_transposed(float* to, int64_t stride, const View& view, Range rows, Range cols) {
  constexpr int kDepth = kLanes * kPerWord<To>;
  alignas(64) To square[kLanes][kDepth];
  for (int64_t j = 0; j < cols.size; j += kLanes) {
    const int count = lanes_in(view.cols() - cols.first - j);
    memset(square + count, 0, (kLanes - count) * sizeof square[0]);
    for (int64_t k = 0; k < rows.size; k += kDepth) {
      for (int i = 0; i < count; i++) {
        const From* from = view.at<From>(cols.first + j + i, rows.first + k);
        RL_UNROLL for (int at = 0; at < kDepth; at += kLanes)
            store(square[i] + at, load(from + at, lanes_in(rows.size - k - at)));
      }
      transpose_square(to + k / kPerWord<To> * stride + j, stride, square, kLanes);
    }
  }
}

}  // namespace

void copy_steps(float* to, int64_t stride, const View& from, Range rows, Range cols, bool as_pairs) {
  // The view may begin inside the columns, and then those before it are zeros.
  if (cols.first < 0) {
    for (int64_t step = 0; step < ceil_div(rows.size, as_pairs ? 2 : 1); step++)
      std::fill_n(to + step * stride, cols.size, 0.0f);
    to -= cols.first;
    cols = {0, cols.end()};
  }
  with_type(from.tensor.type, [&](auto type) {
    using From = decltype(type);
    const auto copy = [&](auto word) {
      using To = decltype(word);
      (from.is_transposed ? copy_transposed<To, From> : copy_straight<To, From>)(to, stride, from, rows, cols);
    };
    if constexpr (kPairDot)
      if (as_pairs) return copy(bf16{});
    copy(float{});
  });
}

}  // namespace rl
