// linear: y[T, N] = x[T, K]·Wᵀ + hidden·up + bias, with hidden[T, R] = scale · x·down.
//
// The frozen product continues the adapter's sums, so y and dx are rounded once.
// Adapter gradients are summed over tokens in order, and then added to what the buffer held.
#include "kernels.h"
#include "matmul.h"

namespace rl {

namespace {

Product hidden_of(const Linear& op) { return {op.lora.hidden, op.x, op.lora.down, op.lora.scale}; }
Product frozen_of(const Linear& op) { return {op.y, op.x, View(op.weight).transposed()}; }

}  // namespace

void run(Pool& pool, const Linear& op, const Linear* next) {
  const Lora& lora = op.lora;
  Product product = frozen_of(op);
  if (op.bias) product.bias = op.bias.row<float>();
  if (lora.part_count > 0) matmul(pool, {hidden_of(op)}, &product);
  for (int i = 0; i < lora.part_count; i++)
    product.updates.push_back({View(lora.hidden, i * lora.rank, lora.rank), lora.parts[i].up, lora.parts[i].column});
  if (!next) return matmul(pool, {product});
  const Product upcoming = next->lora.part_count > 0 ? hidden_of(*next) : frozen_of(*next);
  matmul(pool, {product}, &upcoming);
}

void run(Pool& pool, const LinearBackward& op) {
  if (op.dy.rows == 0) return;
  const Lora& lora = op.lora;
  std::vector<Product> first, second;
  if (op.dx) second.push_back({op.dx, op.dy, op.weight});
  if (lora.part_count > 0) {
    // The gradient to x·down.
    Tensor d_low = lora.hidden;
    d_low.data = pool.shared.get(d_low.rows * d_low.cols);
    second.push_back({View(lora.d_down).transposed(), View(d_low).transposed(), op.x, 1, true});
    for (int i = 0; i < lora.part_count; i++) {
      const Lora::Part& part = lora.parts[i];
      const View dy(op.dy, part.column, part.up.cols), hidden(lora.hidden, i * lora.rank, lora.rank);
      first.push_back({View(d_low, i * lora.rank, lora.rank), dy, View(part.up).transposed(), lora.scale});
      second.push_back({part.d_up, hidden.transposed(), dy, 1, true});
    }
    if (op.dx) second[0].updates.push_back({d_low, View(lora.down).transposed()});
  }
  matmul(pool, first, second.empty() ? nullptr : &second[0]);
  matmul(pool, second);
}

}  // namespace rl
