// stash and fetch: bytes go between rows of several tensors and one row of a store.
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "kernels.h"

namespace rl {
namespace {

// A store is far larger than the caches, so where it can, this writes past them and does not first read the line.
void write_through(char* to, const char* from, int64_t bytes) {
  int64_t done = 0;
#ifdef __SSE2__
  for (; done + 16 <= bytes && uintptr_t(to) % 16 == 0; done += 16)
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done), load_bits<__m128i>(from + done));
#endif
  memcpy(to + done, from + done, bytes - done);
}

// Calls `copy(stored, row, bytes)` for each part of each row that has a slot.
template <class Copy> void for_slots(Pool& pool, const StoredRows& op, const Copy& copy) {
  require_indices(op.slots, -1, op.store.rows, "a slot is out of range");
  // Each thread takes a run of rows, so that two seldom wait for the same fresh page.
  const int64_t rows = op.slots.rows, tasks = std::min<int64_t>(rows, pool.threads());
  pool.run(tasks, 0, [&](int64_t task, float*) {
    for (int64_t t = rows * task / tasks; t < rows * (task + 1) / tasks; t++) {
      const int32_t slot = *op.slots.row<int32_t>(t);
      if (slot < 0) continue;
      for (const StoredRows::Part& part : op.parts)
        copy(reinterpret_cast<char*>(op.store.row<float>(slot)) + part.offset, part.data + t * part.bytes, part.bytes);
    }
#ifdef __SSE2__
    _mm_sfence();
#endif
  });
}

}  // namespace

void run(Pool& pool, const Stash& op) { for_slots(pool, op, write_through); }

void run(Pool& pool, const Fetch& op) {
  for_slots(pool, op, [](const char* stored, char* row, int64_t bytes) { memcpy(row, stored, bytes); });
}

}  // namespace rl
