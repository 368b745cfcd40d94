// A threaded matrix product over frozen weights and small fp32 matrices.
#pragma once

#include <vector>

#include "operands.h"
#include "pool.h"

namespace rl {

// `a·b`, added to a product's output from `column` on. `a` is fp32 and not transposed, `b` is not packed, and a
// product's updates are no deeper together than a LoRA's `hidden` can be wide.
struct Update {
  View a, b;
  int64_t column = 0;
};

// `out = scale · (the updates, in order, + a·b) + bias`, summed in fp32 and rounded once. Where `b` is a packed weight,
// `a` is not transposed. If the processor multiplies pairs of bf16, and `a` or `b` is bf16, every operand is rounded to
// bf16. With `accumulate`, `out` is fp32 and the result is added to it; only then may it be transposed.
struct Product {
  View out, a, b;
  float scale = 1;
  bool accumulate = false;
  const float* bias = nullptr;
  std::vector<Update> updates = {};
};

// Runs products that do not depend on each other. As they end, each thread fetches what it will first read of `next`.
void matmul(Pool& pool, const std::vector<Product>& products, const Product* next = nullptr);

}  // namespace rl
