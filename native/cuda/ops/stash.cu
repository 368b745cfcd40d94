// stash and fetch: a block copies one row of one part, in the widest words that the row's size allows.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

struct SomeParts {
  static constexpr int kMost = 16;
  StoredRows::Part at[kMost];
};

template <class Word> RL_DEVICE void copy_words(char* to, const char* from, int64_t bytes) {
  for (int64_t i = threadIdx.x; i < bytes / int64_t{sizeof(Word)}; i += blockDim.x)
    reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
}

template <bool kStashes>
__global__ void copy_stored_rows(const Tensor store, const Tensor slots, const SomeParts parts, Fault bad_slot) {
  take_turn();
  const int32_t slot = *slots.row<int32_t>(blockIdx.x);
  if (slot < -1 || slot >= store.rows) return report(bad_slot);
  if (slot < 0) return;
  // A parameter that is indexed by a variable would be copied to the stack.
  StoredRows::Part part = parts.at[0];
#pragma unroll
  for (int i = 1; i < SomeParts::kMost; i++)
    if (i == int(blockIdx.y)) part = parts.at[i];
  char *stored = reinterpret_cast<char*>(store.row<float>(slot)) + part.offset,
       *row = part.data + blockIdx.x * part.bytes;
  char *to = kStashes ? stored : row, *from = kStashes ? row : stored;
  if (part.bytes % 16 == 0 && store.cols % 4 == 0)
    copy_words<uint4>(to, from, part.bytes);
  else
    copy_words<uint16_t>(to, from, part.bytes);
}

template <bool kStashes> void add_stored_rows(Plan& plan, const StoredRows& op) {
  for (size_t first = 0; first < op.parts.size(); first += SomeParts::kMost) {
    SomeParts parts{};
    const int64_t count = std::min<int64_t>(SomeParts::kMost, op.parts.size() - first);
    std::copy_n(op.parts.begin() + first, count, parts.at);
    plan.launch(copy_stored_rows<kStashes>, Launch{grid_of(op.slots.rows, count), kColumnThreads}, op.store, op.slots,
                parts, plan.fault("a slot is out of range"));
  }
}

}  // namespace

void add_steps(Plan& plan, const Stash& op) { add_stored_rows<true>(plan, op); }
void add_steps(Plan& plan, const Fetch& op) { add_stored_rows<false>(plan, op); }

}  // namespace rl::gpu
