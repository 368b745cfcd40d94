// pack: `source [n, K]` into rows of `weight [N, K]`. An fp32 source is rounded to bf16.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

template <int N, class Source> __global__ void pack_rows(const Pack op) {
  take_turn();
  const Source* from = op.source.row<Source>(blockIdx.x);
  bf16* to = op.weight.row<bf16>() + (op.first_row + blockIdx.x) * packed_stride(op.weight);
  for_columns<N>(op.source.cols, [&](int64_t column) { store(to + column, load<N>(from + column)); });
}

}  // namespace

void add_steps(Plan& plan, const Pack& op) {
  require_bf16(op.weight);
  with_width(op.source.cols, [&](auto width) {
    with_type(op.source, [&](auto source) {
      plan.launch(pack_rows<decltype(width)::value, decltype(source)>,
                  over_columns(op.source.rows, op.source.cols / width), op);
    });
  });
}

}  // namespace rl::gpu
