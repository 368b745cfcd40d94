// embed: rows of the packed `weight [V, H]` as `y [T, H]` fp32. Nothing is rounded.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

template <int N> __global__ void embed_rows(const Embed op, Fault bad_token) {
  take_turn();
  const int32_t token = *op.tokens.row<int32_t>(blockIdx.x);
  if (token < 0 || token >= op.weight.rows) return report(bad_token);
  const bf16* from = op.weight.row<bf16>() + token * packed_stride(op.weight);
  float* to = op.y.row<float>(blockIdx.x);
  for_columns<N>(op.y.cols, [&](int64_t column) { store(to + column, load<N>(from + column)); });
}

}  // namespace

void add_steps(Plan& plan, const Embed& op) {
  require_bf16(op.weight);
  with_width(op.y.cols, [&](auto width) {
    plan.launch(embed_rows<decltype(width)::value>, over_columns(op.y.rows, op.y.cols / width), op,
                plan.fault("a token is out of range"));
  });
}

}  // namespace rl::gpu
