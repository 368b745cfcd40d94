// The ops of recurrent and gated layers, whose kernels are in common/team/. A team is a block, which works in fp32 and
// in global scratch, with no tensor cores.
#include "common/team/convolve.h"
#include "common/team/delta_rule_backward.h"
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

constexpr int kTeamThreads = 256, kTaskWarps = 4, kWarpChannels = 128;

struct BlockTeam {
  using V = float;

  template <class T> static RL_DEVICE float load(const T* from) { return to_float(*from); }
  template <class T> static RL_DEVICE void store(T* to, float value) { store_as(to, value); }
  static RL_DEVICE float splat(float value) { return value; }
  static RL_DEVICE float mul_add(float a, float b, float c) { return fmaf(a, b, c); }
  static RL_DEVICE float sigmoid(float x) { return __fdividef(1, 1 + fast_exp2(-kLog2E * x)); }

  template <class Body> static RL_DEVICE void each(int count, Body body) {
    for (int i = lane_index(); i < count; i += kLanes) body(i);
  }
  template <class Term> static RL_DEVICE float sum(int count, Term term) {
    float total = 0;
    each(count, [&](int i) { total += term(i); });
    return warp_reduce<Sum>(total);
  }

  template <class Body> static RL_DEVICE void share_out(int first, int count, int step, Body body) {
#pragma unroll 1
    for (int i = first; i < count; i += step) body(i);
    __syncthreads();
  }
  template <class Body> static RL_DEVICE void rows(int count, Body body) {
    share_out(warp_index(), count, blockDim.x / kLanes, body);
  }
  template <class Body> static RL_DEVICE void scalars(int count, Body body) {
    share_out(threadIdx.x, count, blockDim.x, body);
  }

  // A thread takes a square of four by four. Past the last row it repeats that row, and stores nothing.
  static RL_DEVICE void multiply(const team::Product& p) {
    const int across = p.cols / 4;
    scalars(ceil_div(p.rows, 4) * across, [&](int square) {
      const int row = square / across * 4, col = square % across * 4;
      Floats<4> sums[4] = {};
#pragma unroll
      for (int r = 0; r < 4; r++)
        if (p.accumulate && row + r < p.rows) sums[r] = gpu::load<4>(p.c + (row + r) * p.cols + col);
#pragma unroll 2
      for (int k = 0; k < p.depth; k++) {
        const Floats<4> b = gpu::load<4>(p.b + k * p.cols + col);
#pragma unroll
        for (int r = 0; r < 4; r++) {
          const float a = p.a.data[min(row + r, p.rows - 1) * p.a.row + k * p.a.col];
#pragma unroll
          for (int c = 0; c < 4; c++) sums[r][c] += a * b[c];
        }
      }
#pragma unroll
      for (int r = 0; r < 4; r++)
        if (row + r < p.rows) gpu::store(p.c + (row + r) * p.cols + col, sums[r]);
    });
  }

  static RL_DEVICE void transpose(float* to, int to_cols, const float* from, int rows, int cols) {
    scalars(rows * cols, [=](int i) { to[i % cols * to_cols + i / cols] = from[i]; });
  }
};

__global__ void check_pasts(const Pasts pasts, bool is_cut, Fault fault) {
  take_turn();
  const int s = blockIdx.x * blockDim.x + threadIdx.x;
  if (s < pasts.spans.rows && !team::is_sound(pasts, s, is_cut)) report(fault);
}

// Later kernels do nothing once the run has failed.
Fault add_check(Plan& plan, const Pasts& pasts, bool is_cut = false) {
  require(pasts.spans.rows > 0 || pasts.rows == 0, team::kBadPasts);
  const Fault fault = plan.fault(team::kBadPasts);
  plan.launch(check_pasts, {grid_of(ceil_div(pasts.spans.rows, kLanes)), kLanes}, pasts, is_cut, fault);
  return fault;
}

// A launch in which `blockIdx.x` is a row, and each warp takes one of its parts.
Launch over_parts(int64_t rows, int64_t parts) {
  return {grid_of(rows, ceil_div(parts, kTaskWarps)), int(std::min<int64_t>(parts, kTaskWarps)) * kLanes};
}

RL_DEVICE int part_index() { return blockIdx.y * kTaskWarps + warp_index(); }

__global__ void convolve_forward(const __grid_constant__ Convolve op, Fault fault) {
  take_turn();
  const int first = part_index() * kWarpChannels;
  if (has_failed(fault) || first >= op.y.cols) return;
  if (op.pasts.states)
    team::convolve_sequence<BlockTeam, bf16>(op, blockIdx.x, first, kWarpChannels);
  else
    team::convolve_row<BlockTeam, bf16>(op, op.pasts.skipped + blockIdx.x, first, kWarpChannels);
}

__global__ void convolve_to_sums(const __grid_constant__ ConvolveBackward op, Fault fault) {
  take_turn();
  const int row = blockIdx.x, first = part_index() * kWarpChannels;
  if (has_failed(fault)) return;
  if (row < op.pasts.skipped)
    team::clear_columns<bf16>(op, row, blockIdx.y * blockDim.x + threadIdx.x, gridDim.y * blockDim.x);
  else if (first < op.dy.cols)
    team::unwrap_row<BlockTeam, bf16>(op, row, first, kWarpChannels);
}

__global__ void convolve_to_inputs(const __grid_constant__ ConvolveBackward op, Fault fault) {
  take_turn();
  const int first = part_index() * kWarpChannels;
  if (!has_failed(fault) && first < op.dy.cols) team::gather_row<BlockTeam, bf16>(op, blockIdx.x, first, kWarpChannels);
}

// Each block has scratch for one task, and takes every `gridDim.x`th.
struct DeltaScratch {
  float* memory;
  int64_t floats;
  int tasks;

  RL_DEVICE float* own() const { return memory + blockIdx.x * floats; }
};

template <class Kernel, class Op, class... Faults>
void add_delta_tasks(Plan& plan, Kernel kernel, const Op& op, int64_t floats, Faults... faults) {
  const int64_t tasks = op.pasts.spans.rows * op.heads;
  const int64_t blocks = std::min(tasks, Context::kScratchBytes / int64_t{sizeof(float)} / floats);
  const DeltaScratch scratch{plan.scratch<float>(blocks * floats), floats, int(tasks)};
  plan.launch(kernel, {grid_of(blocks), std::max(2 * kLanes, threads_for(op.matrix() / 16, kTeamThreads))}, op, scratch,
              faults...);
}

__global__ void __launch_bounds__(kTeamThreads, 1)
    delta_forward(const __grid_constant__ DeltaRule op, DeltaScratch scratch, Fault fault) {
  take_turn();
  if (has_failed(fault)) return;
  for (int task = blockIdx.x; task < scratch.tasks; task += gridDim.x)
    team::DeltaForward<BlockTeam, bf16>{op, task % op.heads, {op, scratch.own()}}.run(task / op.heads);
}

__global__ void __launch_bounds__(kTeamThreads, 1)
    delta_backward(const __grid_constant__ DeltaRuleBackward op, DeltaScratch scratch, Fault fault, Fault no_mark) {
  take_turn();
  // Another block may report `no_mark` meanwhile, and a block's threads must all go the same way.
  if (has_failed(fault) && *fault.first != no_mark.code) return;
  for (int task = blockIdx.x; task < scratch.tasks; task += gridDim.x)
    if (!team::DeltaBackward<BlockTeam, bf16>{op, task % op.heads, {op, scratch.own()}}.tree(task / op.heads))
      report(no_mark);
}

__global__ void delta_to_keys(const __grid_constant__ DeltaRuleBackward op) {
  take_turn();
  if (part_index() < 2 * op.key_heads)
    team::to_shared_head<BlockTeam, bf16>(op, op.pasts.skipped + blockIdx.x, part_index());
}

__global__ void gate_forward(const __grid_constant__ Gate op) {
  take_turn();
  if (part_index() < op.heads) team::gate_head<BlockTeam, bf16>(op, blockIdx.x, part_index());
}

__global__ void gate_backward(const __grid_constant__ GateBackward op) {
  take_turn();
  if (part_index() < op.heads) team::gate_head_backward<BlockTeam, bf16>(op, blockIdx.x, part_index());
}

}  // namespace

void add_steps(Plan& plan, const Convolve& op) {
  require_bf16(op.y);
  const int64_t rows = op.pasts.states ? op.pasts.spans.rows : op.y.rows - op.pasts.skipped;
  plan.launch(convolve_forward, over_parts(rows, ceil_div(op.y.cols, kWarpChannels)), op, add_check(plan, op.pasts));
}

void add_steps(Plan& plan, const ConvolveBackward& op) {
  require_bf16(op.dy);
  const Fault fault = add_check(plan, op.pasts);
  for (const auto kernel : {convolve_to_sums, convolve_to_inputs})
    plan.launch(kernel, over_parts(op.dy.rows, ceil_div(op.dy.cols, kWarpChannels)), op, fault);
}

void add_steps(Plan& plan, const DeltaRule& op) {
  require_bf16(op.y);
  add_delta_tasks(plan, delta_forward, op, team::ForwardMemory(op, nullptr).floats, add_check(plan, op.pasts));
}

void add_steps(Plan& plan, const DeltaRuleBackward& op) {
  require_bf16(op.dy);
  const Fault fault = add_check(plan, op.pasts, true);
  add_delta_tasks(plan, delta_backward, op, team::BackwardMemory(op, nullptr).floats, fault,
                  plan.fault(team::kTooManyMarks));
  if (op.heads > op.key_heads)
    plan.launch(delta_to_keys, over_parts(op.dy.rows - op.pasts.skipped, 2 * op.key_heads), op);
}

void add_steps(Plan& plan, const Gate& op) {
  require_bf16(op.x);
  plan.launch(gate_forward, over_parts(op.x.rows, op.heads), op);
}

void add_steps(Plan& plan, const GateBackward& op) {
  require_bf16(op.x);
  plan.launch(gate_backward, over_parts(op.x.rows, op.heads), op);
}

}  // namespace rl::gpu
