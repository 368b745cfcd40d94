// The CPU's kernel for each op.
#pragma once

#include "common/ops.h"
#include "pool.h"
#include "simd.h"

namespace rl {

void run(Pool& pool, const Pack& op);
void run(Pool& pool, const Quantise& op);
void run(Pool& pool, const Expand& op);
void run(Pool& pool, const Embed& op);
void run(Pool& pool, const Gather& op);
void run(Pool& pool, const Copy& op);
void run(Pool& pool, const Stash& op);
void run(Pool& pool, const Fetch& op);
// `next` is the program's next op of this kind, if it has one.
void run(Pool& pool, const Linear& op, const Linear* next = nullptr);
void run(Pool& pool, const LinearBackward& op);
void run(Pool& pool, const RmsNorm& op);
void run(Pool& pool, const RmsNormBackward& op);
void run(Pool& pool, const Rope& op);
void run(Pool& pool, const RopeBackward& op);
void run(Pool& pool, const Attention& op);
void run(Pool& pool, const AttentionBackward& op);
void run(Pool& pool, const PagedAttention& op, const PagedAttention* next = nullptr);
void run(Pool& pool, const Swiglu& op);
void run(Pool& pool, const SwigluBackward& op);
void run(Pool& pool, const SoftCap& op);
void run(Pool& pool, const LogProbs& op);
void run(Pool& pool, const Sample& op);
void run(Pool& pool, const GroupAdvantage& op);
void run(Pool& pool, const GradNorm& op);
void run(Pool& pool, const AdamW& op);
void run(Pool& pool, const Convolve& op);
void run(Pool& pool, const ConvolveBackward& op);
void run(Pool& pool, const DeltaRule& op);
void run(Pool& pool, const DeltaRuleBackward& op);
void run(Pool& pool, const Gate& op);
void run(Pool& pool, const GateBackward& op);

// Calls `body` with a value of the C++ type that `type` stands for.
template <class Body> void with_type(DType type, const Body& body) {
  if (type == DType::bf16)
    body(bf16{});
  else
    body(float{});
}

inline void require_indices(const Tensor& indices, int64_t least, int64_t limit, const char* message) {
  for (int64_t i = 0; i < indices.rows; i++) {
    const int32_t index = *indices.row<int32_t>(i);
    require(index >= least && index < limit, message);
  }
}

}  // namespace rl
