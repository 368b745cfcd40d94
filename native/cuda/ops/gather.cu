// gather: scaled rows of `x [n, H]` as `y [T, H]`. The product is fp32, and is rounded once if `y` is bf16.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

template <int N, class In, class Out> __global__ void gather_rows(const Gather op, Fault bad_index) {
  take_turn();
  const int32_t index = *op.index.row<int32_t>(blockIdx.x);
  if (index < -1 || index >= op.x.rows) return report(bad_index);
  const float scale = index < 0 ? 0 : op.scales ? *op.scales.row<float>(index) : 1;
  for_columns<N>(op.y.cols, [&](int64_t column) {
    Floats<N> values{};
    if (scale != 0) {
      values = load<N>(op.x.row<In>(index) + column);
#pragma unroll
      for (int i = 0; i < N; i++) values[i] *= scale;
    }
    if (op.accumulate) {
      const Floats<N> before = load<N>(op.y.row<Out>(blockIdx.x) + column);
#pragma unroll
      for (int i = 0; i < N; i++) values[i] += before[i];
    }
    store(op.y.row<Out>(blockIdx.x) + column, values);
  });
}

}  // namespace

void add_steps(Plan& plan, const Gather& op) {
  with_width(op.y.cols, [&](auto width) {
    with_type(op.x, [&](auto in) {
      with_type(op.y, [&](auto out) {
        plan.launch(gather_rows<decltype(width)::value, decltype(in), decltype(out)>,
                    over_columns(op.y.rows, op.y.cols / width), op, plan.fault("an index is out of range"));
      });
    });
  });
}

}  // namespace rl::gpu
