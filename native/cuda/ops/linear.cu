// linear and linearBackward. Our kernels write the adapters' term to the output, and cuBLASLt then adds the frozen
// product to it in fp32. In that order, the only extra rounding is of the adapters' term by itself, and is no larger
// than that of its operands. The other order would round the whole sum twice. Few rows go to linear_few_rows.cu.
#include <utility>

#include "cuda/lora.cuh"
#include "cuda/slices.cuh"

namespace rl::gpu {
namespace {

void finish_slices(Plan& plan, const Slices& y) {
  if (const auto* norm = plan.next<RmsNorm>(); norm && is_same(norm->add, y.total))
    add_steps(plan.take_next(), *norm, y);
  else if (const auto* rope = plan.next<Rope>(); rope && is_same(rope->qkv, y.total))
    add_steps(plan.take_next(), *rope, y);
  else if (const auto* gate = plan.next<Swiglu>(); gate && is_same(gate->gate_up, y.total) && gate->y.cols % 8 == 0)
    add_steps(plan.take_next(), *gate, y);
  else
    add_total(plan, y);
}

__global__ void round_rows(const Tensor sums, const Tensor y) {
  take_turn();
  for_columns<1>(
      y.cols, [&](int64_t column) { store_as(y.row<bf16>(blockIdx.x) + column, sums.row<float>(blockIdx.x)[column]); });
}

// For a shape at which cuBLASLt cannot add a bias. An fp32 result needs no such help, and is then rounded once.
void add_through_floats(Plan& plan, const Linear& op) {
  constexpr int64_t kSliceFloats = 8 << 20;
  const int64_t slice = std::max<int64_t>(32, kSliceFloats / op.y.cols / 32 * 32);
  float* floats = plan.scratch<float>(slice * op.y.cols);
  for (int64_t first = 0; first < op.y.rows; first += slice) {
    Linear part = op;
    for (Tensor* tensor : {&part.x, &part.y, &part.lora.hidden})
      if (*tensor) *tensor = rows_of(*tensor, first, std::min(slice, op.y.rows - first));
    const Tensor y = std::exchange(part.y, Tensor{floats, DType::f32, part.y.rows, part.y.cols});
    add_steps(plan, part);
    plan.launch(round_rows, over_columns(y.rows, y.cols), part.y, y);
  }
}

}  // namespace

void load_a_kernel() {
  cudaFuncAttributes compiled;
  check(cudaFuncGetAttributes(&compiled, reinterpret_cast<const void*>(round_rows)), "the kernels cannot be loaded");
}

void add_steps(Plan& plan, const Linear& op) {
  require_bf16(op.weight);
  if (has_few_rows(op)) return finish_slices(plan, add_sliced_product(plan, op));
  bf16* rounded_bias = op.bias && op.y.type == DType::bf16 ? plan.scratch<bf16>(op.bias.cols) : nullptr;
  Product product{op.weight, false, op.x.row<bf16>(), op.x.cols, op.y};
  product.accumulate = op.lora.part_count > 0 || op.bias;
  product.bias = rounded_bias;
  if (rounded_bias && !plan.can_multiply(product)) return add_through_floats(plan, op);
  if (product.accumulate) add_lora_forward(plan, op, rounded_bias);
  plan.multiply(product);
}

void add_steps(Plan& plan, const LinearBackward& op) {
  require_bf16(op.weight);
  const bool adapted = op.lora.part_count > 0;
  if (adapted) {
    // The hidden values' gradient lives in scratch, so a very long batch goes through in slices.
    constexpr int64_t kSliceFloats = 1 << 20;
    const int64_t width = op.lora.hidden.cols, slice = kSliceFloats / width / 32 * 32;
    float *shares = plan.scratch<float>(kLoraShareFloats), *floats = plan.scratch<float>(slice * width);
    for (int64_t first = 0; first < op.dy.rows; first += slice) {
      LinearBackward part = op;
      for (Tensor* tensor : {&part.dy, &part.x, &part.dx, &part.lora.hidden})
        if (*tensor) *tensor = rows_of(*tensor, first, std::min(slice, op.dy.rows - first));
      const Tensor d_hidden{floats, DType::f32, part.dy.rows, width};
      add_hidden_gradient(plan, part, d_hidden);
      add_lora_gradients(plan, part, floats, shares);
      if (op.dx) add_input_gradient(plan, part, d_hidden);
    }
  }
  if (op.dx) plan.multiply({op.weight, true, op.dy.row<bf16>(), op.dy.cols, op.dx, adapted});
}

}  // namespace rl::gpu
