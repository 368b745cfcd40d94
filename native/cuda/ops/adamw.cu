// adamW on `[1, n]`, all in fp32. Elements are independent.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

__global__ void adamw_step(const AdamW op) {
  take_turn();
  const AdamWSettings settings = *op.settings.row<AdamWSettings>();
  const float norm = *op.norm.row<float>();
  float *params = op.params.row<float>(), *grads = op.grad.row<float>();
  float *means = op.mean.row<float>(), *variances = op.variance.row<float>();
  for_columns<1>(op.params.cols, [&](int64_t i) {
    // Through registers, so that all four loads are in flight before the first store.
    float param = params[i], grad = grads[i], mean = means[i], variance = variances[i];
    adamw_update(settings, norm, param, grad, mean, variance);
    params[i] = param;
    grads[i] = grad;
    means[i] = mean;
    variances[i] = variance;
  });
}

}  // namespace

void add_steps(Plan& plan, const AdamW& op) { plan.launch(adamw_step, over_columns(1, op.params.cols), op); }

}  // namespace rl::gpu
