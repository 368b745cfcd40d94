// swiglu and swigluBackward, on `gateUp [T, 2·I]` and `y [T, I]`. Each element is worked out in fp32 and rounded once.
#include "cuda/slices.cuh"

namespace rl::gpu {
namespace {

RL_DEVICE float gate_sigmoid(float gate, bool gelu) {
  return __fdividef(1, 1 + fast_exp2(-kLog2E * gate_argument(gate, gelu)));
}

template <int N, bool kSliced>
__global__ void __launch_bounds__(kColumnThreads, kSliced ? 5 : 12)
    swiglu_forward(const Swiglu op, const Slices gate_up) {
  take_turn();
  for_columns<N>(op.y.cols, [&](int64_t column) {
    Floats<N> in[2];
    gate_up.read<kSliced, 4>(in, blockIdx.x, column, op.y.cols);
    const Floats<N>&gate = in[0], &up = in[1];
    Floats<N> y;
#pragma unroll
    for (int i = 0; i < N; i++) y[i] = swiglu(gate[i], up[i], gate_sigmoid(gate[i], op.gelu));
    store(op.y.row<bf16>(blockIdx.x) + column, y);
  });
}

template <int N> __global__ void swiglu_backward(const SwigluBackward op) {
  take_turn();
  const bf16* in = op.gate_up.row<bf16>(blockIdx.x);
  bf16* out = op.d_gate_up.row<bf16>(blockIdx.x);
  for_columns<N>(op.dy.cols, [&](int64_t column) {
    const Floats<N> gate = load<N>(in + column), up = load<N>(in + op.dy.cols + column);
    const Floats<N> dy = load<N>(op.dy.row<bf16>(blockIdx.x) + column);
    Floats<N> d_gate, d_up;
#pragma unroll
    for (int i = 0; i < N; i++)
      swiglu_gradient(gate[i], up[i], gate_sigmoid(gate[i], op.gelu), op.gelu, dy[i], d_gate[i], d_up[i]);
    store(out + column, d_gate);
    store(out + op.dy.cols + column, d_up);
  });
}

}  // namespace

void add_steps(Plan& plan, const Swiglu& op, const Slices& gate_up) {
  require_bf16(op.y);
  with_slices(gate_up, op.y.cols, [&](auto width, auto sliced) {
    Launch launch = over_columns(op.y.rows, op.y.cols / width);
    launch.leaves_room = sliced;
    plan.launch(swiglu_forward<decltype(width)::value, decltype(sliced)::value>, launch, op, gate_up);
  });
}

void add_steps(Plan& plan, const Swiglu& op) { add_steps(plan, op, {op.gate_up}); }

void add_steps(Plan& plan, const SwigluBackward& op) {
  require_bf16(op.dy);
  with_width(op.dy.cols, [&](auto width) {
    plan.launch(swiglu_backward<decltype(width)::value>, over_columns(op.dy.rows, op.dy.cols / width), op);
  });
}

}  // namespace rl::gpu
