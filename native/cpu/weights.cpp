// pack and embed: rows into the packed layout, and out of it. Only packing fp32 into bf16 rounds.
#include "weights.h"

#include "kernels.h"

namespace rl {

void run(Pool& pool, const Pack& op) {
  const int64_t first = op.first_row, end = first + op.source.rows, cols = op.source.cols;
  const int64_t first_square = first / kLanes, stride = round_up(cols, 32);
  with_type(op.source.type, [&](auto from) {
    with_type(op.weight.type, [&](auto to) {
      using T = decltype(to);
      pool.run(ceil_div(end, kLanes) - first_square, kLanes * stride, [&](int64_t task, float* memory) {
        const int64_t top = (first_square + task) * kLanes;
        const int64_t begin = std::max(top, first), count = std::min(top + kLanes, end) - begin;
        T* rows = reinterpret_cast<T*>(memory);
        for (int64_t i = 0; i < count; i++) {
          convert(rows + i * stride, op.source.row<decltype(from)>(begin + i - first), cols);
          std::fill(rows + i * stride + cols, rows + (i + 1) * stride, T{});
        }
        if (count == kLanes) {
          for (int64_t k = 0; k < stride; k += kLanes * kPerWord<T>)
            transpose_square(packed_at<T>(op.weight, top, k), kPanelCols, rows + k, stride / kPerWord<T>);
        } else {
          for (int64_t i = 0; i < count; i++)
            for (int64_t k = 0; k < cols; k++) *packed_at<T>(op.weight, begin + i, k) = rows[i * stride + k];
        }
      });
    });
  });
}

void run(Pool& pool, const Embed& op) {
  require_indices(op.tokens, 0, op.weight.rows, "a token is outside the vocabulary");
  with_type(op.weight.type, [&](auto type) {
    pool.for_rows(op.y.rows, op.y.cols, [&](int64_t t) {
      const int32_t token = *op.tokens.row<int32_t>(t);
      float* y = op.y.row<float>(t);
      for (int64_t k = 0; k < op.y.cols; k++) y[k] = to_float(*packed_at<decltype(type)>(op.weight, token, k));
    });
  });
}

}  // namespace rl
