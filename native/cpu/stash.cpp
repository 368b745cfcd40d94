// stash and fetch: bytes go between rows of several tensors and one row of a store.
#include "kernels.h"

namespace rl {
namespace {

constexpr int64_t kStep = sizeof(Words);

// A store is far larger than the caches, so this writes past them and does not first read the line. The next row may
// be in another core's cache.
void write_through(char* to, const char* from, int64_t bytes) {
  int64_t done = 0;
  for (; done + kStep <= bytes && uintptr_t(to) % kStep == 0; done += kStep) {
    __builtin_prefetch(from + bytes + done);
    store_past_caches(to + done, load_bits<Words>(from + done));
  }
  memcpy(to + done, from + done, bytes - done);
}

// Slots are scattered, so the processor cannot foresee `next`.
void read_back(char* to, const char* from, int64_t bytes, const char* next) {
  int64_t done = 0;
  for (; done + kStep <= bytes; done += kStep) {
    __builtin_prefetch(next + done, 0, 2);
    store_bits(to + done, load_bits<Words>(from + done));
  }
  memcpy(to + done, from + done, bytes - done);
}

// Calls `copy(stored, row, bytes, next)` for each part of each row that has a slot. `next` is the next row's `stored`.
template <class Copy> void for_slots(Pool& pool, const StoredRows& op, const Copy& copy) {
  require_indices(op.slots, -1, op.store.rows, "a slot is out of range");
  // Each thread takes a run of rows, so that two seldom wait for the same fresh page.
  const int64_t rows = op.slots.rows, tasks = std::min<int64_t>(rows, pool.threads());
  pool.run(tasks, 0, [&](int64_t task, float*) {
    for (int64_t t = rows * task / tasks; t < rows * (task + 1) / tasks; t++) {
      const int32_t slot = *op.slots.row<int32_t>(t);
      if (slot < 0) continue;
      char* stored = reinterpret_cast<char*>(op.store.row<float>(slot));
      const int32_t next_slot = std::max(0, *op.slots.row<int32_t>(std::min(t + 1, rows - 1)));
      const char* next = reinterpret_cast<char*>(op.store.row<float>(next_slot));
      for (const StoredRows::Part& part : op.parts)
        copy(stored + part.offset, part.data + t * part.bytes, part.bytes, next + part.offset);
    }
    finish_stores_past_caches();
  });
}

}  // namespace

void run(Pool& pool, const Stash& op) {
  for_slots(pool, op,
            [](char* stored, const char* row, int64_t bytes, const char*) { write_through(stored, row, bytes); });
}

void run(Pool& pool, const Fetch& op) {
  for_slots(pool, op, [](const char* stored, char* row, int64_t bytes, const char* next) {
    read_back(row, stored, bytes, next);
  });
}

}  // namespace rl
