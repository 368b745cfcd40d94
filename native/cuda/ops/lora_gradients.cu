// The adapters' weight gradients. Each is `narrowᵀ·wide`, summed over the T rows: `dDown` from the hidden values'
// gradient and `x`, and each `dUp` from `hidden` and `dy`. The narrow operand is rounded to bf16.
//
// A block takes a tile of 16 narrow by 64 wide columns, over one of several ranges of rows. Warp w sums the runs of 16
// rows w, w + 8, … in order. The warps are added in order, then the ranges, and last the gradient so far. The ranges
// depend only on the shapes and the card.
#include "cuda/lora.cuh"

namespace rl::gpu {
namespace {

constexpr int kTileNarrow = 16, kTileWide = 64, kTileFloats = kTileNarrow * kTileWide;

struct Gradient {
  Columns wide;
  const float* narrow;
  int narrow_cols, first_tile;
  float* total;
  int64_t narrow_step, wide_step;
};

struct Gradients {
  Gradient each[Lora::kMaxParts + 1];
  int count, narrow_stride, range_rows, ranges;
  // `[tiles, ranges, kTileFloats]`, if there are several ranges.
  float* shares;
};

// The tile of block `blockIdx.x`. Tiles that read the same wide columns are neighbours.
struct GradientTile {
  const Gradient& of;
  int first_narrow, first_wide;

  static RL_DEVICE GradientTile find(const Gradients& all) {
    int index = 0;
    while (index + 1 < all.count && all.each[index + 1].first_tile <= int(blockIdx.x)) index++;
    const Gradient& of = all.each[index];
    const int tile = blockIdx.x - of.first_tile, across = ceil_div(of.narrow_cols, kTileNarrow);
    return {of, tile % across * kTileNarrow, tile / across * kTileWide};
  }

  RL_DEVICE void add(int element, float value) const {
    const int narrow = first_narrow + element / kTileWide, wide = first_wide + element % kTileWide;
    if (narrow < of.narrow_cols && wide < of.wide.cols)
      of.total[narrow * of.narrow_step + wide * of.wide_step] += value;
  }
};

RL_DEVICE float* share_of(const Gradients& all, int range) {
  return all.shares + (blockIdx.x * all.ranges + range) * kTileFloats;
}

// The odd stride spreads a fragment's rows over the banks.
using WarpTile = float[kTileNarrow][kTileWide + 1];

template <bool kAligned>
__global__ void __launch_bounds__(kLoraThreads) lora_gradient_shares(const __grid_constant__ Gradients all) {
  take_turn();
  constexpr int kRuns = 2, kRunStep = kLoraWarps * 16;
  const GradientTile tile = GradientTile::find(all);
  const int g = quad_index(), t = quad_lane(), begin = blockIdx.y * all.range_rows;
  Columns wide = tile.of.wide;
  wide.rows = min(wide.rows, begin + all.range_rows);

  // Lane `4g + t` loads rows `4t…4t + 3` of a run, and wide columns `8g…8g + 7`, one for each of eight fragments.
  float c[8][4] = {};
  for (int first = begin + warp_index() * 16; first < wide.rows; first += kRuns * kRunStep) {
    uint32_t b[kRuns][4][4];
    float a[kRuns][4][2];
#pragma unroll
    for (int i = 0; i < 4 * kRuns; i++) {
      const int row = first + i / 4 * kRunStep + 4 * t + i % 4;
      wide.read<kAligned>(b[i / 4][i % 4], row, tile.first_wide + 8 * g);
      const float* narrow = tile.of.narrow + int64_t{min(row, wide.rows - 1)} * all.narrow_stride;
#pragma unroll
      for (int m = 0; m < 2; m++)
        a[i / 4][i % 4][m] = narrow[min(tile.first_narrow + 8 * m + g, tile.of.narrow_cols - 1)];
    }
    end_loads();
#pragma unroll
    for (int run = 0; run < kRuns; run++) {
      const auto& v = a[run];
      const uint32_t narrow[4] = {round_pair(v[0][0], v[1][0]), round_pair(v[0][1], v[1][1]),
                                  round_pair(v[2][0], v[3][0]), round_pair(v[2][1], v[3][1])};
#pragma unroll
      for (int n = 0; n < 8; n++) {
        const unsigned halves = n % 2 ? 0x7632 : 0x5410;
        mma(c[n], narrow, __byte_perm(b[run][0][n / 2], b[run][1][n / 2], halves),
            __byte_perm(b[run][2][n / 2], b[run][3][n / 2], halves));
      }
    }
  }

  WarpTile* sums = shared_memory<WarpTile>();
#pragma unroll
  for (int i = 0; i < 32; i++) sums[warp_index()][i / 2 % 2 * 8 + g][16 * t + i % 2 * 8 + i / 4] = c[i / 4][i % 4];
  __syncthreads();
  for (int i = threadIdx.x; i < kTileFloats; i += kLoraThreads) {
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < kLoraWarps; warp++) sum += sums[warp][i / kTileWide][i % kTileWide];
    if (all.ranges == 1)
      tile.add(i, sum);
    else
      share_of(all, blockIdx.y)[i] = sum;
  }
}

__global__ void lora_gradient_totals(const __grid_constant__ Gradients all) {
  take_turn();
  const int element = blockIdx.y * blockDim.x + threadIdx.x;
  float sum = 0;
#pragma unroll 8
  for (int range = 0; range < all.ranges; range++) sum += share_of(all, range)[element];
  GradientTile::find(all).add(element, sum);
}

}  // namespace

void add_lora_gradients(Plan& plan, const LinearBackward& op, const float* d_hidden, float* shares) {
  const Lora& lora = op.lora;
  Gradients all{};
  int tiles = 0;
  const auto add = [&](Columns wide, const float* narrow, int64_t cols, const Tensor& total, int64_t narrow_step,
                       int64_t wide_step) {
    all.each[all.count++] = {wide, narrow, int(cols), tiles, total.row<float>(), narrow_step, wide_step};
    tiles += ceil_div(int(cols), kTileNarrow) * ceil_div(wide.cols, kTileWide);
  };
  add(Columns::of(op.x, 0, op.x.cols), d_hidden, lora.down.cols, lora.d_down, 1, lora.down.cols);
  for (int p = 0; p < lora.part_count; p++) {
    const Lora::Part& part = lora.parts[p];
    add(Columns::of(op.dy, part.column, part.up.cols), lora.hidden.row<float>() + p * lora.rank, lora.rank, part.d_up,
        part.up.cols, 1);
  }
  const int64_t blocks = std::min<int64_t>(kLoraShareFloats / kTileFloats, 9 * plan.multiprocessors());
  const int64_t most_ranges = std::max<int64_t>(1, blocks / tiles);
  all.range_rows = int(round_up(ceil_div(op.dy.rows, most_ranges), 256));
  all.ranges = int(ceil_div(op.dy.rows, all.range_rows));
  all.narrow_stride = int(lora.hidden.cols);
  all.shares = shares;
  plan.launch(is_aligned(op.weight, lora) ? lora_gradient_shares<true> : lora_gradient_shares<false>,
              {grid_of(tiles, all.ranges), kLoraThreads, kLoraWarps * sizeof(WarpTile)}, all);
  if (all.ranges > 1)
    plan.launch(lora_gradient_totals, {grid_of(tiles, kTileFloats / kLoraThreads), kLoraThreads}, all);
}

}  // namespace rl::gpu
