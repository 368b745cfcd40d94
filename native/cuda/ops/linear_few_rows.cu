// linear for the few rows of a decode step, where a launch and a trip to memory cost more than the arithmetic. One
// kernel does the frozen product and both of the adapter's.
//
// A block takes 128 output columns and a slice of 256 inputs. It loads those weights into registers while earlier
// kernels still run. Its sums, in order of the input and then of the rank, stay in fp32: see slices.cuh. The adapter,
// and each slice's share of the hidden values, are rounded to bf16 as operands.
//
// The weights are the `mma`'s left operand, so that rows come in eights. As in lora.cuh, each lane takes neighbouring
// inputs: a run of 32 serves two products.
#include "cuda/lora.cuh"
#include "cuda/slices.cuh"

namespace rl::gpu {
namespace {

constexpr int kSliceRuns = kLoraWarps, kSliceDepth = 32 * kSliceRuns, kSliceColumns = 16 * kLoraWarps;
constexpr int kMostRankSteps = 4;

struct SlicedProduct {
  Spans spans;
  Tensor x, weight, bias;
  int block_rows;
  float scale;
  float* sums;
  // The weights that will be wanted next, of which each block asks for a share.
  const bf16* next;
  int64_t next_count;
  int next_share;
};

// The padding puts neighbouring rows in different banks.
struct alignas(16) SliceRow {
  bf16 at[kSliceDepth + 32];

  RL_DEVICE uint4 run(int index) const { return *reinterpret_cast<const uint4*>(at + 32 * index + 8 * quad_lane()); }
};

// Fragments lie in shared memory as they do in a warp. Those of `down` cover a run and 8 ranks, and those of the hidden
// values 8 rows and 8 ranks.
struct SliceShared {
  uint4 (*down)[kSliceRuns][kLanes];
  uint32_t (*hidden)[kLanes];
  SliceRow* x;

  static RL_SHARED size_t bytes(int rows, int eighths) {
    return eighths * sizeof *down + rows / 8 * eighths * sizeof *hidden + rows * sizeof *x;
  }

  RL_DEVICE SliceShared(int rows, int eighths)
      : down(shared_memory<uint4[kSliceRuns][kLanes]>()),
        hidden(reinterpret_cast<uint32_t (*)[kLanes]>(down + eighths)),
        x(reinterpret_cast<SliceRow*>(hidden + rows / 8 * eighths)) {}
};

// `c += a·b` over a run, where the lanes hold 8 inputs of `a`'s two rows and of `b`'s column.
RL_DEVICE void multiply_run(float (&c)[4], const uint4& upper, const uint4& lower, const uint4& b) {
  mma(c, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
  mma(c, {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
}

// Each warp takes 16 rows and 8 ranks at a time. Its sums lie as the next product needs them.
RL_DEVICE void narrow_slice(const SliceShared& shared, int rows, int eighths, float scale) {
  for (int item = warp_index(); item < ceil_div(rows, 16) * eighths; item += kLoraWarps) {
    const int tile = item / eighths, eighth = item % eighths;
    const SliceRow* x = shared.x + 16 * tile + quad_index();
    float c[2][4] = {};
#pragma unroll
    for (int run = 0; run < kSliceRuns; run++)
      multiply_run(c[run % 2], x[0].run(run), x[8].run(run), shared.down[eighth][run][lane_index()]);
#pragma unroll
    for (int i = 0; i < 4; i += 2)
      shared.hidden[(2 * tile + i / 2) * eighths + eighth][lane_index()] =
          round_pair(scale * (c[0][i] + c[1][i]), scale * (c[0][i + 1] + c[1][i + 1]));
  }
}

// The grid is columns × slices × rows. A lane's two rows of the left operand are neighbouring output columns.
template <int kRankSteps>
__global__ void __launch_bounds__(kLoraThreads, 2) sliced_product(const __grid_constant__ SlicedProduct op) {
  const Span& span = op.spans.of_block(blockIdx.x);
  const int g = quad_index(), t = quad_lane(), depth = int(op.x.cols), first_input = blockIdx.y * kSliceDepth;
  const int offset = (blockIdx.x - span.first_block) * kSliceColumns + 16 * warp_index() + 2 * g;
  const int column = span.column + min(offset, span.up.width - 2), rank = span.up.depth;
  const int first_row = blockIdx.z * op.block_rows, rows = min(op.block_rows, int(op.x.rows) - first_row);
  const int eighths = 2 * ceil_div(rank, 16);
  const SliceShared shared(op.block_rows, eighths);

  // Inputs past the end repeat the last run, and meet zeros in `x`.
  uint4 weights[kSliceRuns][2];
  const int stride = int(packed_stride(op.weight));
#pragma unroll
  for (int i = 0; i < 2 * kSliceRuns; i++) {
    const int input = min(first_input + i / 2 * 32, stride - 32) + 8 * t;
    weights[i / 2][i % 2] = load_once(op.weight.row<bf16>() + int64_t{column + i % 2} * stride + input);
  }
  uint32_t up[kRankSteps][4];
#pragma unroll
  for (int step = 0; step < kRankSteps; step++) {
    if (2 * step >= eighths) break;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const Floats<2> pair = span.up.read<2, false, false>(16 * step + i / 2 * 8 + 2 * t, offset + i % 2);
      up[step][i] = round_pair(pair[0], pair[1]);
    }
#pragma unroll
    for (int eighth = 2 * step; eighth < 2 * step + 2; eighth++) {
      const Floats<8> v = span.down.read<8, false, true>(first_input + 32 * warp_index() + 8 * t, 8 * eighth + g);
      shared.down[eighth][warp_index()][lane_index()] = 8 * eighth + g < rank ? rounded(v) : uint4{};
    }
  }
  const float* bias = op.bias && blockIdx.y == 0 ? op.bias.row<float>() + column : nullptr;
  const float2 start = bias ? float2{bias[0], bias[1]} : float2{};

  await_earlier_kernels();
  // Only now, or the products of later layers would crowd in too.
  admit_next_kernel();
  const int input = first_input + 8 * lane_index();
  for (int row = warp_index(); row < round_up(rows, 16); row += kLoraWarps) {
    const bool real = row < rows && input < depth;
    copy_async(shared.x[row].at + 8 * lane_index(), op.x.row<bf16>(real ? first_row + row : 0) + (real ? input : 0),
               real);
  }
  commit_copies();
  const int64_t ahead = (blockIdx.y * gridDim.x + blockIdx.x) * int64_t{op.next_share};
  if (threadIdx.x == 0 && blockIdx.z == 0 && ahead < op.next_count)
    prefetch(op.next + ahead, uint32_t(min(int64_t{op.next_share}, op.next_count - ahead) * sizeof(bf16)));
  wait_copies<0>();
  __syncthreads();
  if (rank > 0) {
    narrow_slice(shared, rows, eighths, op.scale);
    __syncthreads();
  }

  const int width = int(op.weight.rows);
  float* sums = op.sums + (blockIdx.y * op.x.rows + first_row) * width + column;
  for (int first = 0; first < rows; first += 16) {
    float c[2][4] = {{start.x, start.x, start.y, start.y}, {start.x, start.x, start.y, start.y}};
#pragma unroll
    for (int i = 0; i < 2 * kSliceRuns; i++)
      multiply_run(c[i % 2], weights[i / 2][0], weights[i / 2][1], shared.x[first + i % 2 * 8 + g].run(i / 2));
#pragma unroll
    for (int i = 0; i < 2 * kRankSteps; i++) {
      if (i >= eighths) break;
      const auto* hidden = shared.hidden + (first / 8 + i % 2) * eighths + i / 2 * 2;
      mma(c[i % 2], up[i / 2], hidden[0][lane_index()], hidden[1][lane_index()]);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const int row = first + i / 2 * 8 + 2 * t + i % 2;
      if (row < rows && offset < span.up.width)
        *reinterpret_cast<float2*>(sums + row * width) = {c[i / 2][i % 2], c[i / 2][i % 2 + 2]};
    }
  }
}

__global__ void total_slices(const Slices slices) {
  take_turn();
  for_columns<8>(slices.total.cols, [&](int64_t column) {
    Floats<8> values[1];
    slices.read<true, 4>(values, blockIdx.x, column);
  });
}

int slices_of(const Linear& op) { return int(ceil_div(op.x.cols, kSliceDepth)); }
int64_t sliced_floats(const Linear& op) { return slices_of(op) * op.y.rows * op.y.cols; }

}  // namespace

bool has_few_rows(const Linear& op) {
  // Beyond these, the sums' trip through the cache costs more than the launches that it saves.
  constexpr int64_t kMostRows = 256, kMostFloats = (13 << 20) / sizeof(float);
  const Lora& lora = op.lora;
  return op.y.type == DType::bf16 && op.y.rows > 0 && op.y.rows <= kMostRows && sliced_floats(op) <= kMostFloats &&
         is_aligned(op.weight, lora) && lora.rank <= 16 * kMostRankSteps && op.forward_only;
}

Slices add_sliced_product(Plan& plan, const Linear& op) {
  constexpr int64_t kMostBlockRows = 128, kMostAhead = (16 << 20) / sizeof(bf16);
  const Lora& lora = op.lora;
  SlicedProduct product{};
  product.spans = forward_spans(op, kSliceColumns);
  product.x = op.x;
  product.weight = op.weight;
  product.bias = op.bias;
  product.scale = lora.scale;
  product.sums = plan.scratch<float>(sliced_floats(op));
  const int eighths = 2 * int(ceil_div(lora.rank, 16));
  const int64_t row_blocks = ceil_div(op.x.rows, eighths > 2 ? kMostBlockRows / 2 : kMostBlockRows);
  product.block_rows = int(round_up(ceil_div(op.x.rows, row_blocks), 16));
  Launch launch{grid_of(product.spans.blocks, slices_of(op), ceil_div(op.x.rows, product.block_rows)), kLoraThreads,
                SliceShared::bytes(product.block_rows, eighths)};
  if (const Linear* next = plan.later<Linear>()) {
    product.next = next->weight.row<bf16>();
    product.next_count = std::min(kMostAhead, next->weight.rows * packed_stride(next->weight));
    product.next_share = int(round_up(ceil_div(product.next_count, launch.grid.x * launch.grid.y), 64));
  }
  launch.leaves_room = true;
  launch.reads_pending = op.weight.pending || op.bias.pending || lora.down.pending;
  for (const Lora::Part& part : lora.parts) launch.reads_pending |= part.up.pending;
  plan.launch(eighths > 2 ? sliced_product<kMostRankSteps> : sliced_product<1>, launch, product);
  return {op.y, product.sums, slices_of(op)};
}

void add_total(Plan& plan, const Slices& slices) {
  plan.launch(total_slices, over_columns(slices.total.rows, slices.total.cols / 8), slices);
}

}  // namespace rl::gpu
