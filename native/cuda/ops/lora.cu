// An adapter's two products, a kernel each. Forward, `x [T, K]` is narrowed by `down` and the result is widened by
// `up`. Backward, `dy [T, N]` is narrowed by `upᵀ` and widened by `downᵀ`.
//
// The fp32 adapter and narrow values are rounded to bf16 as operands. To narrow, warp w sums the runs of 32 inputs
// w, w + 8, … in order, and the warps are then added in order. To widen, a warp sums over the rank in order.
#include "cuda/lora.cuh"

namespace rl::gpu {
namespace {

// Part p fills columns `p·rank…` of `out`.
struct Narrowing {
  Columns in[Lora::kMaxParts];
  Factor by[Lora::kMaxParts];
  int parts, rank;
  float scale;
  Tensor out;
};

// A block takes `16·kTiles` rows and 16 columns of one part. Blocks with the same rows are neighbours.
template <int kTiles, bool kBackward, bool kAligned>
__global__ void __launch_bounds__(kLoraThreads, 2) lora_narrow(const __grid_constant__ Narrowing op) {
  // With few rows, several runs are loaded before the first is used.
  constexpr int kRuns = kAligned ? 4 / kTiles : 1, kRunStep = kLoraWarps * 32, kRows = 16 * kTiles;
  take_turn();
  const int per_part = ceil_div(op.rank, 16), across = op.parts * per_part;
  const int first_row = blockIdx.x / across * kRows, part = blockIdx.x % across / per_part;
  const int first = blockIdx.x % per_part * 16, g = quad_index(), t = quad_lane();
  const Columns in = op.in[part];
  const Factor by = op.by[part];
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
    for (int i = 0; i < 2 * kRuns; i++) {
      const int run = i / 2, n = i % 2;
      const uint4 right = rounded(b[run][n]);
#pragma unroll
      for (int m = 0; m < kTiles; m++) {
        const uint32_t (&upper)[4] = a[run][2 * m], (&lower)[4] = a[run][2 * m + 1];
        mma(c[m][n], {upper[0], lower[0], upper[1], lower[1]}, right.x, right.y);
        mma(c[m][n], {upper[2], lower[2], upper[3], lower[3]}, right.z, right.w);
      }
    }
  }
  // A lane's four sums of a row lie together.
  auto* sums = shared_memory<float[kRows][16]>();
#pragma unroll
  for (int m = 0; m < 2 * kTiles; m++) {
    const auto& tile = c[m / 2];
    const int i = m % 2 * 2;
    store(sums[warp_index()][8 * m + g] + 4 * t, Floats<4>{tile[0][i], tile[0][i + 1], tile[1][i], tile[1][i + 1]});
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kRows * 16; i += kLoraThreads) {
    const int row = first_row + i / 16, column = first + i / 2 % 2 * 8 + i % 16 / 4 * 2 + i % 2;
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < kLoraWarps; warp++) sum += sums[warp][i / 16][i % 16];
    if (row < op.out.rows && column < op.rank) op.out.row<float>(row)[part * op.rank + column] = op.scale * sum;
  }
}

template <bool kBackward> void add_narrowing(Plan& plan, const Narrowing& op, bool aligned) {
  // Taller blocks read the adapter less often, as long as there are enough of them.
  const int64_t across = op.parts * ceil_div(op.rank, 16);
  const auto blocks_of = [&](int tiles) { return across * ceil_div(op.out.rows, 16 * tiles); };
  int tiles = aligned ? 4 : 1;
  while (tiles > 1 && blocks_of(tiles) * 10 < plan.multiprocessors() * 12) tiles /= 2;
  const auto kernel = tiles == 4   ? lora_narrow<4, kBackward, true>
                      : tiles == 2 ? lora_narrow<2, kBackward, true>
                      : aligned    ? lora_narrow<1, kBackward, true>
                                   : lora_narrow<1, kBackward, false>;
  plan.launch(kernel, {grid_of(blocks_of(tiles)), kLoraThreads, kLoraWarps * tiles * sizeof(float[16][16])}, op);
}

struct Widening {
  Spans spans;
  Tensor narrow, out;
  const float* bias;
  bf16* rounded_bias;
};

// A warp takes `16·kWideTiles` rows and 32 columns.
constexpr int kWideTiles = 2, kWideWarps = 4, kWideColumns = 32 * kWideWarps;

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
RL_DEVICE Floats<8> bias_share(const Widening& op, int column, int count, bool keep_rest) {
  Floats<8> share{};
  if (!op.bias) return share;
#pragma unroll
  for (int i = 0; i < 8; i++) share[i] = i < count ? op.bias[column + i] : 0;
  if (!op.rounded_bias) return share;
#pragma unroll
  for (int i = 0; i < 8; i++) {
    bf16 rounded;
    store_as(&rounded, share[i]);
    share[i] -= to_float(rounded);
    if (i < count && keep_rest) op.rounded_bias[column + i] = rounded;
  }
  return share;
}

// Four narrow values from `k`, with zeros from `depth` on.
template <bool kAligned> RL_DEVICE uint2 narrow_values(const float* row, int k, int depth) {
  Floats<4> v;
  if constexpr (kAligned) {
    v = load<4>(row + min(k, depth - 4));
  } else {
#pragma unroll
    for (int i = 0; i < 4; i++) v[i] = k + i < depth ? row[k + i] : 0;
  }
  const uint32_t mask = k < depth ? ~0u : 0;
  return {round_pair(v[0], v[1]) & mask, round_pair(v[2], v[3]) & mask};
}

// A warp's columns are dealt to the fragments so that a lane ends with 8 in a row.
template <bool kBackward, bool kAligned>
__global__ void __launch_bounds__(kWideWarps* kLanes, 5) lora_widen(const __grid_constant__ Widening op) {
  take_turn();
  const int block = blockIdx.x % op.spans.blocks, first_row = blockIdx.x / op.spans.blocks * 16 * kWideTiles;
  const Span& span = op.spans.of_block(block);
  const Factor by = span.up;
  const int g = quad_index(), t = quad_lane(), first = (block - span.first_block) * kWideColumns + 32 * warp_index();
  if (first >= by.width) return;
  float c[kWideTiles][4][4] = {};
  for (int k = 4 * t; k < round_up(by.depth, 16); k += 16) {
    Floats<4> b[4];
    uint2 a[2 * kWideTiles];
#pragma unroll
    for (int n = 0; n < 4; n++) b[n] = by.read<4, kBackward, kAligned>(k, first + g / 2 * 8 + 2 * n + g % 2);
#pragma unroll
    for (int m = 0; m < 2 * kWideTiles; m++) {
      const float* row = op.narrow.row<float>(min(first_row + 8 * m + g, int(op.out.rows) - 1)) + span.first_narrow;
      a[m] = narrow_values<kAligned>(row, k, by.depth);
    }
    end_loads();
#pragma unroll
    for (int i = 0; i < 4 * kWideTiles; i++) {
      const uint2 &upper = a[i / 4 * 2], &lower = a[i / 4 * 2 + 1];
      const Floats<4>& v = b[i % 4];
      mma(c[i / 4][i % 4], {upper.x, lower.x, upper.y, lower.y}, round_pair(v[0], v[1]), round_pair(v[2], v[3]));
    }
  }
  const int column = span.column + first + 8 * t, count = by.width - first - 8 * t;
  if (count <= 0) return;
  const Floats<8> bias = kBackward ? Floats<8>{} : bias_share(op, column, count, first_row + g == 0);
#pragma unroll
  for (int m = 0; m < 2 * kWideTiles; m++) {
    const int row = first_row + 8 * m + g;
    if (row >= op.out.rows) break;
    Floats<8> values;
#pragma unroll
    for (int i = 0; i < 8; i++) values[i] = c[m / 2][i / 2][m % 2 * 2 + i % 2] + bias[i];
    if (kBackward || op.out.type == DType::bf16)
      store_some<kAligned>(op.out.row<bf16>(row) + column, values, count);
    else
      store_some<kAligned>(op.out.row<float>(row) + column, values, count);
  }
}

template <bool kBackward> void add_widening(Plan& plan, const Widening& op, bool aligned) {
  plan.launch(aligned ? lora_widen<kBackward, true> : lora_widen<kBackward, false>,
              {grid_of(op.spans.blocks * ceil_div(op.out.rows, 16 * kWideTiles)), kWideWarps * kLanes}, op);
}

Factor down_of(const Linear& op, int part) {
  const Lora& lora = op.lora;
  return {lora.down.row<float>() + part * lora.rank, lora.down.cols, int(op.x.cols), int(lora.rank)};
}

}  // namespace

Spans forward_spans(const Linear& op, int block_columns) {
  const Lora& lora = op.lora;
  Spans spans{};
  for (int p = 0; p < lora.part_count; p++) {
    const Tensor& up = lora.parts[p].up;
    spans.skip_to(lora.parts[p].column, block_columns);
    spans.add({down_of(op, p), {up.row<float>(), up.cols, int(up.rows), int(up.cols)}, p * int(lora.rank)},
              block_columns);
  }
  spans.skip_to(op.y.cols, block_columns);
  return spans;
}

void add_lora_forward(Plan& plan, const Linear& op, bf16* rounded_bias) {
  const Lora& lora = op.lora;
  const bool aligned = is_aligned(op.weight, lora);
  Narrowing narrowing{{}, {}, lora.part_count, int(lora.rank), lora.scale, lora.hidden};
  for (int p = 0; p < lora.part_count; p++) {
    narrowing.in[p] = Columns::of(op.x, 0, op.x.cols);
    narrowing.by[p] = down_of(op, p);
  }
  add_narrowing<false>(plan, narrowing, aligned);
  add_widening<false>(plan, {forward_spans(op, kWideColumns), lora.hidden, op.y, op.bias.row<float>(), rounded_bias},
                      aligned && lora.rank % 4 == 0);
}

void add_hidden_gradient(Plan& plan, const LinearBackward& op, const Tensor& d_hidden) {
  const Lora& lora = op.lora;
  Narrowing narrowing{{}, {}, lora.part_count, int(lora.rank), lora.scale, d_hidden};
  for (int p = 0; p < lora.part_count; p++) {
    const Tensor& up = lora.parts[p].up;
    narrowing.in[p] = Columns::of(op.dy, lora.parts[p].column, up.cols);
    narrowing.by[p] = {up.row<float>(), up.cols, int(up.cols), int(up.rows)};
  }
  add_narrowing<true>(plan, narrowing, is_aligned(op.weight, lora));
}

void add_input_gradient(Plan& plan, const LinearBackward& op, const Tensor& d_hidden) {
  const Tensor& down = op.lora.down;
  Spans spans{};
  spans.add({{}, {down.row<float>(), down.cols, int(down.cols), int(down.rows)}}, kWideColumns);
  add_widening<true>(plan, {spans, d_hidden, op.dx, nullptr, nullptr}, down.rows % 8 == 0 && down.cols % 4 == 0);
}

}  // namespace rl::gpu
