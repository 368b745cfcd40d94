// copy: ranges of columns, scaled in fp32 and rounded once.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

template <int N, class In, class Out> __global__ void copy_columns(const Copy op) {
  take_turn();
  for_columns<N>(op.count * op.width, [&](int64_t at) {
    const int range = int(at) / int(op.width), column = int(at) % int(op.width);
    const In* x = op.x.row<In>(blockIdx.x) + op.from + range * op.from_step;
    Out* y = op.y.row<Out>(blockIdx.x) + op.to + range * op.to_step;
    Floats<N> values = load<N>(x + column);
    const Floats<N> before = op.accumulate ? load<N>(y + column) : Floats<N>{};
#pragma unroll
    for (int i = 0; i < N; i++) values[i] = __fmul_rn(values[i], op.scale) + before[i];
    store(y + column, values);
  });
}

}  // namespace

void add_steps(Plan& plan, const Copy& op) {
  with_width(op.x.cols | op.y.cols | op.from | op.to | op.width | op.from_step | op.to_step, [&](auto width) {
    with_type(op.x, [&](auto in) {
      with_type(op.y, [&](auto out) {
        plan.launch(copy_columns<decltype(width)::value, decltype(in), decltype(out)>,
                    over_columns(op.y.rows, op.count * op.width / width), op);
      });
    });
  });
}

}  // namespace rl::gpu
