// linear and linearBackward. One kernel writes the adapters' term to the output, and cuBLASLt then adds the frozen
// product to it in fp32. In that order, the only extra rounding is of the adapters' term by itself, and is no larger
// than that of its operands. The other order would round the whole sum twice.
#include "cuda/lora.cuh"

namespace rl::gpu {

void add_steps(Plan& plan, const Linear& op) {
  require_bf16(op.weight);
  Product product{op.weight, false, op.x.row<bf16>(), op.x.cols, op.y};
  product.accumulate = op.lora.part_count > 0 || op.bias;
  if (product.accumulate) product.bias = add_lora_forward(plan, op);
  plan.multiply(product);
}

void add_steps(Plan& plan, const LinearBackward& op) {
  require_bf16(op.weight);
  const bool adapted = op.lora.part_count > 0;
  if (adapted) {
    // The hidden values' gradient lives in scratch, so a very long batch goes through in slices.
    constexpr int64_t kSliceFloats = 1 << 20;
    const int64_t width = op.lora.hidden.cols, slice = kSliceFloats / width / 32 * 32;
    float *shares = plan.scratch<float>(kLoraShareFloats), *d_hidden = plan.scratch<float>(slice * width);
    for (int64_t first = 0; first < op.dy.rows; first += slice) {
      LinearBackward part = op;
      for (Tensor* tensor : {&part.dy, &part.x, &part.dx, &part.lora.hidden})
        if (*tensor) *tensor = rows_of(*tensor, first, std::min(slice, op.dy.rows - first));
      add_lora_backward(plan, part, d_hidden);
      add_lora_gradients(plan, part, d_hidden, shares);
    }
  }
  if (op.dx) plan.multiply({op.weight, true, op.dy.row<bf16>(), op.dy.cols, op.dx, adapted});
}

}  // namespace rl::gpu
