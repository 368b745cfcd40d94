// Tiles of attention heads in shared memory, and a warp's products with them on tensor cores.
// A warp holds 16 rows, and meets the other operand 32 rows at a time.
#pragma once

#include "kernel.cuh"

namespace rl::gpu {

constexpr int kWarpRows = 16, kTileRows = 32;

// Kernels are built for these head sizes. A head between two of them is padded with zeros.
template <class Use> void with_head_size(int dim, Use use) {
  if (dim <= 32) return use(Constant<32>());
  if (dim <= 64) return use(Constant<64>());
  if (dim <= 128) return use(Constant<128>());
  if (dim <= 256) return use(Constant<256>());
  use(Constant<Heads::kMaxDim>());
}

// To fit in shared memory, blocks are smaller for large heads, and the largest copy no tile ahead.
template <int D> constexpr int kWarps = D > 256 ? 1 : D > 128 ? 2 : 4;
template <int D> constexpr int kStages = D > 256 ? 1 : 2;
// The columns of one set of sums that fit in registers. The grid's z counts slices of this width.
template <int D> constexpr int kSumCols = D > 256 ? 128 : D;
template <int D> RL_DEVICE int first_sum_column() { return D > kSumCols<D> ? blockIdx.z * kSumCols<D> : 0; }
template <int D> constexpr int kThreads = kWarps<D> * kLanes;
// The blocks that should share a multiprocessor's registers, in kernels with one set of sums.
template <int D> constexpr int kResident = D > 128 ? 1 : 3;
template <int D> constexpr int kBlockRows = kWarps<D> * kWarpRows;

// The extra 16 bytes put the eight rows of an `ldmatrix` in different banks.
template <int D> struct alignas(16) TileRow {
  bf16 at[D + 8];
};

// One head's rows in global memory.
struct HeadRows {
  bf16* data;
  int64_t stride;
  int count;

  static RL_DEVICE HeadRows of(const Tensor& tensor, int first_row, int count, int64_t column) {
    return {tensor.row<bf16>(first_row) + column, tensor.cols, count};
  }
};

// Starts to copy rows into a tile, shared among `kCopiers` threads. The rest of the tile gets zeros.
template <int kCopiers, int D, int kRows>
RL_DEVICE void copy_tile(TileRow<D> (&tile)[kRows], const HeadRows& from, int dim) {
  constexpr int kPerRow = D / 8 < kCopiers ? D / 8 : kCopiers, kStep = kCopiers / kPerRow;
#pragma unroll 1
  for (int first = 0; first < D; first += 8 * kPerRow) {
    const int column = first + threadIdx.x % kPerRow * 8, count = column < dim ? from.count : 0;
    int row = threadIdx.x % kCopiers / kPerRow;
    const bf16* source = from.data + row * from.stride + column;
#pragma unroll
    for (int done = 0; done < kRows; done += kStep, row += kStep, source += kStep * from.stride)
      if (kStep <= kRows || row < kRows)
        copy_async(tile[row].at + column, row < count ? source : from.data, row < count);
  }
}

// Where one of a lane's sums lies in its warp's 16 rows. Unrolled loops make all but `row` and `column` constants.
struct Cell {
  int index;

  // Which of the lane's two rows, and which of its columns.
  RL_DEVICE int half() const { return index / 2 % 2; }
  RL_DEVICE int slot() const { return index / 4 * 2 + index % 2; }
  RL_DEVICE int row() const { return 8 * half() + quad_index(); }
  RL_DEVICE int column() const { return index / 4 * 8 + 2 * quad_lane() + index % 2; }
};

// A warp's `16 × kCols` sums, as `mma` leaves them.
template <int kCols> struct Sums {
  float at[kCols / 8][4] = {};

  RL_DEVICE float& operator[](Cell cell) { return at[cell.index / 4][cell.index % 4]; }

  // Calls `visit(value, cell)` on this lane's elements.
  template <class Visit> RL_DEVICE void each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kCols / 2; i++) visit((*this)[Cell{i}], Cell{i});
  }

  // Stores the warp's share of a block's first `rows` rows in fp32.
  RL_DEVICE void keep(float* to, int stride, int rows) const {
#pragma unroll
    for (int i = 0; i < kCols / 2; i += 2) {
      const int row = warp_index() * kWarpRows + Cell{i}.row();
      if (row < rows)
        *reinterpret_cast<float2*>(to + row * stride + Cell{i}.column()) = {at[i / 4][i % 4], at[i / 4][i % 4 + 1]};
    }
  }

  // Adds what `write` would replace.
  RL_DEVICE void add(const HeadRows& from, int cols) {
    each([&](float& value, Cell cell) {
      const int row = warp_index() * kWarpRows + cell.row();
      if (row < from.count && cell.column() < cols) value += to_float(from.data[row * from.stride + cell.column()]);
    });
  }

  // Rounds and stores the warp's rows of a block's `to`, and their columns below `cols`.
  RL_DEVICE void write(const HeadRows& to, int cols) const {
#pragma unroll
    for (int i = 0; i < kCols / 2; i += 2) {
      const int row = warp_index() * kWarpRows + Cell{i}.row(), column = Cell{i}.column();
      if (row < to.count && column < cols)
        *reinterpret_cast<uint32_t*>(to.data + row * to.stride + column) =
            round_pair(at[i / 4][i % 4], at[i / 4][i % 4 + 1]);
    }
  }
};

using Scores = Sums<kTileRows>;

// The dot products of 16 rows of `a` with 32 rows of `b`.
template <int D> RL_DEVICE Scores dot_rows(const TileRow<D>* a, const TileRow<D>* b) {
  const int lane = lane_index();
  Scores scores;
#pragma unroll
  for (int k = 0; k < D; k += 16) {
    uint32_t left[4], right[4];
    load_matrices(left, a[lane % 16].at + k + lane / 16 * 8);
#pragma unroll
    for (int n = 0; n < kTileRows / 8; n += 2) {
      load_matrices(right, b[8 * n + lane / 16 * 8 + lane % 8].at + k + lane / 8 % 2 * 8);
      mma(scores.at[n], left, right[0], right[1]);
      mma(scores.at[n + 1], left, right[2], right[3]);
    }
  }
  return scores;
}

// `sums += weights·b`, for the columns of `b` from `first`. The weights are rounded to bf16.
template <int kCols, int D>
RL_DEVICE void add_weighted_rows(Sums<kCols>& sums, const Scores& weights, const TileRow<D>* b, int first = 0) {
  const int lane = lane_index();
#pragma unroll
  for (int k = 0; k < kTileRows / 8; k += 2) {
    const float (&low)[4] = weights.at[k], (&high)[4] = weights.at[k + 1];
    const uint32_t left[4] = {round_pair(low[0], low[1]), round_pair(low[2], low[3]), round_pair(high[0], high[1]),
                              round_pair(high[2], high[3])};
#pragma unroll
    for (int n = 0; n < kCols / 8; n += 2) {
      uint32_t right[4];
      load_matrices_transposed(right, b[8 * k + lane % 16].at + first + 8 * n + lane / 16 * 8);
      mma(sums.at[n], left, right[0], right[1]);
      mma(sums.at[n + 1], left, right[2], right[3]);
    }
  }
}

// Runs a block through `count` tiles, at least one, copying each while the one before it is in use. Both functions take
// a tile's index, and keep it in stage `index % kStages`. Copies that were started earlier are done before the first
// use.
template <int D, class Copy, class Use> RL_DEVICE void stream_tiles(int count, Copy copy, Use use) {
  copy(0);
  for (int i = 0; i < count; i++) {
    commit_copies();
    wait_copies<0>();
    __syncthreads();
    if (kStages<D> > 1 && i + 1 < count) copy(i + 1);
    use(i);
    if (kStages<D> == 1 && i + 1 < count) {
      __syncwarp();
      copy(i + 1);
    }
  }
}

}  // namespace rl::gpu
