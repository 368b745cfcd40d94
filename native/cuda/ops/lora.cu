// Both of an adapter's products in one kernel. Forward, it narrows `x [T, K]` by `down` and widens the result by `up`.
// Backward, it narrows `dy [T, N]` by `upᵀ` and widens by `downᵀ`.
//
// A block takes 16 or 32 rows and a range of output columns. With few rows there are many ranges, and each block works
// out the narrow values for itself, which costs less than a second launch would.
//
// The fp32 adapter and narrow values are rounded to bf16 as operands. To narrow, warp w sums the runs of 32 inputs
// w, w + 8, … in order, and the warps are then added in order. To widen, a warp sums over the rank in order.
#include "cuda/lora.cuh"

namespace rl::gpu {
namespace {

// A `depth × width` operand in fp32, which is stored transposed in the backward pass.
struct Factor {
  const float* data;
  int64_t stride;
  int depth, width;

  // Elements `(k…, n)`. Those past the depth meet zeros in the other operand, and those past the width are not stored.
  // `kWhole` says that the depth is a multiple of N.
  template <int N, bool kBackward, bool kWhole> RL_DEVICE Floats<N> read(int k, int n) const {
    const int64_t step = kBackward ? 1 : stride;
    const float* column = data + min(n, width - 1) * (kBackward ? stride : 1);
    if constexpr (kBackward && kWhole) {
      return load<N>(column + min(k, depth - N));
    } else {
      Floats<N> values;
#pragma unroll
      for (int i = 0; i < N; i++) values[i] = column[(kWhole ? min(k, depth - N) + i : min(k + i, depth - 1)) * step];
      return values;
    }
  }
};

// Output columns that come from the same narrow values. Columns that no adapter touches have no narrowing at all.
struct Span {
  int first_narrowing, narrowings;
  Factor widen;
  int column, first_block;
};

struct LoraPass {
  static constexpr int kMaxSpans = 2 * Lora::kMaxParts + 1;
  // Narrowing p fills columns `p·rank…` of `narrow`.
  Columns in[Lora::kMaxParts];
  Factor narrow_by[Lora::kMaxParts];
  Span spans[kMaxSpans];
  int span_count, rank, block_columns;
  float scale;
  Tensor narrow, out;
  const float* bias;
  bf16* rounded_bias;
};

// Shared memory holds each warp's sums for 16 narrow columns, and then the block's narrow values at this stride, which
// spreads a fragment's rows over the banks.
RL_SHARED int kept_stride(int depth) { return round_up(depth, 32) + 16; }

// One warp's share of `in·by`, for 16 columns from `first`.
template <int kTiles, bool kBackward, bool kAligned>
RL_DEVICE void narrow_share(float (*sums)[16], const Columns& in, const Factor& by, int first_row, int first) {
  // With few rows a multiprocessor has only one block, so several runs are loaded before the first is used.
  constexpr int kRuns = kTiles == 1 && kAligned ? 4 : 1, kRunStep = kLoraWarps * 32;
  const int g = quad_index(), t = quad_lane();
  float c[kTiles][2][4] = {};
  for (int k = warp_index() * 32; k < by.depth; k += kRuns * kRunStep) {
    uint32_t a[kRuns][2 * kTiles][4];
    Floats<8> b[kRuns][2];
#pragma unroll
    for (int run = 0; run < kRuns; run++) {
      const int mine = k + run * kRunStep + 8 * t;
#pragma unroll
      for (int m = 0; m < 2 * kTiles; m++) in.read<kAligned>(a[run][m], first_row + 8 * m + g, mine);
#pragma unroll
      for (int n = 0; n < 2; n++) b[run][n] = by.read<8, kBackward, kAligned>(mine, first + 8 * n + g);
    }
    end_loads();
#pragma unroll
    for (int step = 0; step < 2 * kRuns; step++) {
      const int run = step / 2, i = step % 2 * 2;
#pragma unroll
      for (int m = 0; m < kTiles; m++) {
        const uint32_t (&upper)[4] = a[run][2 * m], (&lower)[4] = a[run][2 * m + 1];
#pragma unroll
        for (int n = 0; n < 2; n++) {
          const Floats<8>& v = b[run][n];
          mma(c[m][n], {upper[i], lower[i], upper[i + 1], lower[i + 1]}, round_pair(v[2 * i], v[2 * i + 1]),
              round_pair(v[2 * i + 2], v[2 * i + 3]));
        }
      }
    }
  }
#pragma unroll
  for (int m = 0; m < kTiles; m++)
#pragma unroll
    for (int i = 0; i < 8; i++) sums[16 * m + i / 2 % 2 * 8 + g][i / 4 * 8 + 2 * t + i % 2] = c[m][i / 4][i % 4];
}

// Stores up to `count` neighbours.
template <bool kAligned, class T> RL_DEVICE void store_some(T* to, const Floats<8>& values, int count) {
  if constexpr (kAligned) {
    store(to, values);
  } else {
#pragma unroll
    for (int i = 0; i < 8; i++)
      if (i < count) store_as(to + i, values[i]);
  }
}

// The share of the bias that goes into the output's columns `column…`.
RL_DEVICE Floats<8> bias_share(const LoraPass& pass, int column, int count) {
  Floats<8> share{};
  if (!pass.bias) return share;
#pragma unroll
  for (int i = 0; i < 8; i++) share[i] = i < count ? pass.bias[column + i] : 0;
  if (!pass.rounded_bias) return share;
#pragma unroll
  for (int i = 0; i < 8; i++) {
    bf16 rounded;
    store_as(&rounded, share[i]);
    share[i] -= to_float(rounded);
    if (i < count && blockIdx.x == 0 && quad_index() == 0) pass.rounded_bias[column + i] = rounded;
  }
  return share;
}

// 32 of the span's columns from `first`, by one warp. They are dealt to the fragments so that a lane ends with 8 in a
// row.
template <int kTiles, bool kBackward, bool kAligned>
RL_DEVICE void widen(const LoraPass& pass, const Span& span, const bf16* kept, int first_row, int first) {
  const int g = quad_index(), t = quad_lane(), stride = kept_stride(span.widen.depth);
  float c[kTiles][4][4] = {};
  for (int k = 4 * t; k < round_up(span.widen.depth, 16); k += 16) {
    Floats<4> b[4];
#pragma unroll
    for (int n = 0; n < 4; n++)
      b[n] = span.widen.read < 4, kBackward, kBackward && kAligned > (k, first + g / 2 * 8 + 2 * n + g % 2);
#pragma unroll
    for (int m = 0; m < kTiles; m++) {
      const uint2 upper = *reinterpret_cast<const uint2*>(kept + (16 * m + g) * stride + k);
      const uint2 lower = *reinterpret_cast<const uint2*>(kept + (16 * m + g + 8) * stride + k);
#pragma unroll
      for (int n = 0; n < 4; n++)
        mma(c[m][n], {upper.x, lower.x, upper.y, lower.y}, round_pair(b[n][0], b[n][1]), round_pair(b[n][2], b[n][3]));
    }
  }
  const int column = span.column + first + 8 * t, count = span.widen.width - first - 8 * t;
  if (count <= 0) return;
  const Floats<8> bias = kBackward ? Floats<8>{} : bias_share(pass, column, count);
#pragma unroll
  for (int m = 0; m < 2 * kTiles; m++) {
    const int row = first_row + 8 * m + g;
    if (row >= pass.out.rows) break;
    Floats<8> values;
#pragma unroll
    for (int i = 0; i < 8; i++) values[i] = c[m / 2][i / 2][m % 2 * 2 + i % 2] + bias[i];
    if (kBackward || pass.out.type == DType::bf16)
      store_some<kAligned>(pass.out.row<bf16>(row) + column, values, count);
    else
      store_some<kAligned>(pass.out.row<float>(row) + column, values, count);
  }
}

template <int kTiles, bool kBackward, bool kAligned>
__global__ void __launch_bounds__(kLoraThreads, kTiles) lora_pass(const __grid_constant__ LoraPass pass) {
  constexpr int kRows = 16 * kTiles;
  int index = 0;
  while (index + 1 < pass.span_count && pass.spans[index + 1].first_block <= int(blockIdx.y)) index++;
  const Span& span = pass.spans[index];
  const int first_row = blockIdx.x * kRows, block = blockIdx.y - span.first_block;
  const int depth = span.widen.depth, stride = kept_stride(depth);
  auto* sums = shared_memory<float[kRows][16]>();
  bf16* kept = reinterpret_cast<bf16*>(sums + kLoraWarps);

  // Zeros fill the last fragment.
  for (int i = threadIdx.x; i < kRows * 16; i += kLoraThreads) kept[i / 16 * stride + depth + i % 16] = {};
  for (int p = 0; p < span.narrowings; p++) {
    const int part = span.first_narrowing + p;
    for (int first = 0; first < pass.rank; first += 16) {
      narrow_share<kTiles, kBackward, kAligned>(sums[warp_index()], pass.in[part], pass.narrow_by[part], first_row,
                                                first);
      __syncthreads();
      for (int i = threadIdx.x; i < kRows * 16; i += kLoraThreads) {
        const int row = i / 16, column = first + i % 16;
        if (column >= pass.rank) continue;
        float sum = 0;
#pragma unroll
        for (int warp = 0; warp < kLoraWarps; warp++) sum += sums[warp][row][i % 16];
        sum *= pass.scale;
        store_as(kept + row * stride + p * pass.rank + column, sum);
        if (block == 0 && first_row + row < pass.narrow.rows)
          pass.narrow.row<float>(first_row + row)[part * pass.rank + column] = sum;
      }
      __syncthreads();
    }
  }
  const int begin = block * pass.block_columns, end = begin + min(pass.block_columns, span.widen.width - begin);
  for (int first = begin + warp_index() * 32; first < end; first += kLoraWarps * 32)
    widen<kTiles, kBackward, kAligned>(pass, span, kept, first_row, first);
}

template <bool kBackward> void add_pass(Plan& plan, LoraPass pass, int64_t rows, bool aligned) {
  // About one block for each multiprocessor of a large card. Taller blocks halve the reads of the adapter.
  constexpr int64_t kWantedBlocks = 128, kTallFrom = 512, kColumnStep = kLoraWarps * 32;
  const bool tall = aligned && rows >= kTallFrom;
  const int block_rows = tall ? 32 : 16;
  const int64_t row_blocks = ceil_div(rows, block_rows);
  const int64_t columns = pass.out.cols * std::min(row_blocks, kWantedBlocks) / kWantedBlocks;
  pass.block_columns = int(std::max(kColumnStep, round_up(columns, kColumnStep)));
  int blocks = 0, depth = 0;
  for (int i = 0; i < pass.span_count; i++) {
    Span& span = pass.spans[i];
    span.first_block = blocks;
    blocks += std::max(1, ceil_div(span.widen.width, pass.block_columns));
    depth = std::max(depth, span.widen.depth);
  }
  const size_t shared_bytes = block_rows * (kLoraWarps * 16 * sizeof(float) + kept_stride(depth) * sizeof(bf16));
  const auto kernel = tall      ? lora_pass<2, kBackward, true>
                      : aligned ? lora_pass<1, kBackward, true>
                                : lora_pass<1, kBackward, false>;
  plan.launch(kernel, {grid_of(row_blocks, blocks), kLoraThreads, shared_bytes}, pass);
}

LoraPass pass_of(const Lora& lora, const Tensor& out) {
  LoraPass pass{};
  pass.rank = int(lora.rank);
  pass.scale = lora.scale;
  pass.narrow = lora.hidden;
  pass.out = out;
  return pass;
}

}  // namespace

const bf16* add_lora_forward(Plan& plan, const Linear& op) {
  const Lora& lora = op.lora;
  LoraPass pass = pass_of(lora, op.y);
  pass.bias = op.bias.row<float>();
  if (op.bias && op.y.type == DType::bf16) pass.rounded_bias = plan.scratch<bf16>(op.bias.cols);
  int column = 0;
  const auto add_span = [&](int part, int narrowings, const Factor& widen) {
    pass.spans[pass.span_count++] = {part, narrowings, widen, column, 0};
    column += widen.width;
  };
  const auto skip_to = [&](int64_t end) {
    if (column < end) add_span(0, 0, {nullptr, 0, 0, int(end - column)});
  };
  for (int p = 0; p < lora.part_count; p++) {
    const Tensor& up = lora.parts[p].up;
    pass.in[p] = Columns::of(op.x, 0, op.x.cols);
    pass.narrow_by[p] = {lora.down.row<float>() + p * lora.rank, lora.down.cols, int(op.x.cols), pass.rank};
    skip_to(lora.parts[p].column);
    add_span(p, 1, {up.row<float>(), up.cols, pass.rank, int(up.cols)});
  }
  skip_to(op.y.cols);
  add_pass<false>(plan, pass, op.x.rows, is_aligned(op.weight, lora));
  return pass.rounded_bias;
}

void add_lora_backward(Plan& plan, const LinearBackward& op, float* d_hidden) {
  const Lora& lora = op.lora;
  LoraPass pass = pass_of(lora, op.dx);
  pass.narrow.data = d_hidden;
  for (int p = 0; p < lora.part_count; p++) {
    const Tensor& up = lora.parts[p].up;
    pass.in[p] = Columns::of(op.dy, lora.parts[p].column, up.cols);
    pass.narrow_by[p] = {up.row<float>(), up.cols, int(up.cols), pass.rank};
  }
  const Factor down{lora.down.row<float>(), lora.down.cols, int(lora.down.cols), op.dx ? int(op.dx.cols) : 0};
  pass.spans[pass.span_count++] = {0, lora.part_count, down, 0, 0};
  add_pass<true>(plan, pass, op.dy.rows, is_aligned(op.weight, lora) && lora.down.cols % 4 == 0);
}

}  // namespace rl::gpu
