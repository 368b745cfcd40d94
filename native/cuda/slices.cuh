// A `linear` of few rows leaves its result as fp32 sums over slices of its input. The next op's kernel adds them up as
// it reads them, which saves a launch and a trip through memory.
#pragma once

#include "kernel.cuh"

namespace rl::gpu {

// A bf16 tensor, whose rows are whole vectors if it is still in slices.
struct Slices {
  Tensor total;
  // `[count, rows, cols]`. With none, `total` already holds the values.
  const float* sums = nullptr;
  int count = 0;

  // Reads runs of a row that start `gap` columns apart. Slices are loaded `kBatch` at a time and added in order, and
  // the rounded result is stored in `total`. So each element must be read exactly once.
  template <bool kSliced, int kBatch, int N, int kRuns>
  RL_DEVICE void read(Floats<N> (&runs)[kRuns], int64_t row, int64_t column, int64_t gap = 0) const {
    bf16* stored = total.row<bf16>(row) + column;
    if constexpr (!kSliced) {
#pragma unroll
      for (int run = 0; run < kRuns; run++) runs[run] = load<N>(stored + run * gap);
    } else {
      const int64_t stride = total.rows * total.cols;
      const float* from = sums + row * total.cols + column;
#pragma unroll
      for (int run = 0; run < kRuns; run++) runs[run] = {};
      for (int first = 0; first < count; first += kBatch) {
        Floats<N> batch[kBatch * kRuns];
#pragma unroll
        for (int i = 0; i < kBatch * kRuns; i++) {
          const int slice = first + i / kRuns;
          batch[i] = slice < count ? load<N>(from + slice * stride + i % kRuns * gap) : Floats<N>{};
        }
#pragma unroll
        for (int i = 0; i < kBatch * kRuns * N; i++) runs[i / N % kRuns][i % N] += batch[i / N][i % N];
      }
#pragma unroll
      for (int run = 0; run < kRuns; run++) {
#pragma unroll
        for (int i = 0; i < N; i += 2) {
          const uint32_t pair = round_pair(runs[run][i], runs[run][i + 1]);
          runs[run][i] = __uint_as_float(pair << 16);
          runs[run][i + 1] = __uint_as_float(pair & 0xffff0000);
        }
        store(stored + run * gap, runs[run]);
      }
    }
  }
};

// Calls `use` as `with_width` does, and with whether there are slices.
template <class Use> void with_slices(const Slices& slices, int64_t cols, Use use) {
  if (slices.count > 0)
    use(Constant<8>(), std::true_type());
  else
    with_width(cols, [&](auto width) { use(width, std::false_type()); });
}

// Whether `add_sliced_product` takes this op, and is faster than cuBLASLt.
bool has_few_rows(const Linear& op);
Slices add_sliced_product(Plan& plan, const Linear& op);
// For a result that the next op does not read.
void add_total(Plan& plan, const Slices& slices);

// The ops that can read slices.
void add_steps(Plan& plan, const RmsNorm& op, const Slices& added);
void add_steps(Plan& plan, const Rope& op, const Slices& qkv);
void add_steps(Plan& plan, const Swiglu& op, const Slices& gate_up);

}  // namespace rl::gpu
