// The KV cache. A page is `[kvHeads, 2, 32, headDim]`: each head's keys and then its values. Unwritten cells are never
// read.
#pragma once

#include "attend.cuh"

namespace rl::gpu {

static_assert(kPageTokens == kTileRows);

struct PagedFaults {
  Fault sequences, positions, pages;
};

// Checks that a sequence's rows, positions and pages are in range. Every warp that asks gets the same answer: a fault
// to report, or one whose code is 0.
RL_DEVICE Fault check_sequence(const PagedAttention& op, int index, int32_t first_position, const PagedFaults& faults) {
  const Sequence sequence = op.sequences.row<Sequence>()[index];
  const auto all = [](bool good) { return __ballot_sync(kAllLanes, !good) == 0; };
  if (!covers_its_rows<Sequence>(op.sequences, index, op.y.rows) || sequence.prefix_length < 0) return faults.sequences;
  if (first_position == -1 && sequence.length == 1) return {};

  const int64_t last_slot =
      cache_cell(int64_t{first_position} + sequence.length - 1, sequence.prefix_length) / kPageTokens;
  bool good = first_position >= 0 && last_slot < op.page_table.cols;
#pragma unroll 1
  for (int i = 1 + lane_index(); i < sequence.length; i += kLanes)
    good &= *op.positions.row<int32_t>(sequence.start + i) == int64_t{first_position} + i;
  if (!all(good)) return faults.positions;

#pragma unroll 1
  for (int slot = lane_index(); slot <= last_slot; slot += kLanes) {
    const int32_t page = op.page_table.row<int32_t>(index)[slot];
    good &= page >= 0 && page < op.cache.rows;
  }
  return all(good) ? Fault{} : faults.pages;
}

// One sequence's pages in one key head. Its tiles are the positions below `cached`.
struct Pages {
  bf16* head;
  const int32_t* table;
  int64_t page_stride, cells;
  int dim, prefix_length, cached;

  RL_DEVICE Pages(const PagedAttention& op, int index, int kv_head, int cached)
      : head(op.cache.row<bf16>() + kv_head * 2 * kPageTokens * op.heads.dim),
        table(op.page_table.row<int32_t>(index)),
        page_stride(op.cache.cols),
        dim(op.heads.dim),
        prefix_length(op.sequences.row<Sequence>()[index].prefix_length),
        cached(cached) {
    cells = cached == 0 ? 0 : cache_cell(cached - 1, prefix_length) + 1;
  }

  RL_DEVICE int size() const { return cached; }
  RL_DEVICE int tiles() const { return int(ceil_div(cells, kPageTokens)); }
  RL_DEVICE int tile_of(int position) const { return int(cache_cell(position, prefix_length) / kPageTokens); }
  RL_DEVICE int start_of(int slot) const { return position_of_cell(slot * kPageTokens, prefix_length); }

  RL_DEVICE KeyTile tile(int slot) const {
    const int64_t first = int64_t{slot} * kPageTokens, end = first < prefix_length ? min(cached, prefix_length) : cells;
    bf16* keys = head + table[slot] * page_stride;
    return {{keys, dim, int(min(end - first, int64_t{kPageTokens}))}, keys + kPageTokens * dim};
  }

  // By the block: stores rows `first…` of `own`, whose row 0 is at position `cached`.
  RL_DEVICE void append(const KeyTile& own, int first) const {
    const int per_row = dim / 8;
    for (int i = threadIdx.x; i < (own.keys.count - first) * per_row; i += blockDim.x) {
      const int row = first + i / per_row, column = i % per_row * 8;
      const int64_t cell = cache_cell(cached + row, prefix_length), from = row * own.keys.stride + column;
      const KeyTile page = tile(int(cell / kPageTokens));
      const int to = int(cell % kPageTokens) * dim + column;
      const uint4 key = *reinterpret_cast<const uint4*>(own.keys.data + from);
      const uint4 value = *reinterpret_cast<const uint4*>(own.values + from);
      *reinterpret_cast<uint4*>(page.keys.data + to) = key;
      *reinterpret_cast<uint4*>(page.values + to) = value;
    }
  }
};

// The keys of a sequence whose rows in this run start at `position`. Those rows' own are read from `qkv` if it is
// given.
RL_DEVICE Keys<Pages> keys_of(const PagedAttention& op, const BlockRows& rows, int kv_head, int position) {
  const int seen = rows.offset + rows.count, own = op.qkv ? seen : 0;
  return {op, Pages(op, rows.index, kv_head, position + seen - own),
          KeyRun(op.queries, op.heads, kv_head, rows.first - rows.offset, own), position + rows.offset};
}

// By the block, for `count` heads of a masked row.
RL_DEVICE void write_zeros(const PagedAttention& op, int row, int head, int count) {
  bf16* y = op.y.row<bf16>(row) + head * op.heads.dim;
  for (int i = threadIdx.x * 8; i < count * op.heads.dim; i += blockDim.x * 8) store(y + i, Floats<8>{});
  if (op.log_sums && int(threadIdx.x) < count) op.log_sums.row<float>(row)[head + threadIdx.x] = 0;
}

inline PagedFaults paged_faults(Plan& plan, const PagedAttention& op) {
  constexpr const char* kBadSequences = "sequences must cover the rows in order, with no negative prefix length";
  require_bf16(op.y);
  require(op.sequences.rows > 0 || op.y.rows == 0, kBadSequences);
  return {plan.fault(kBadSequences),
          plan.fault("a sequence's positions must be consecutive, and within its page table"),
          plan.fault("a page is out of range")};
}

// The decoding kernel keeps a whole head's sums in registers, so larger heads go the way of a prompt.
constexpr int kMaxDecodingDim = 256;

inline bool is_decoding(const PagedAttention& op) {
  return op.sequences.rows == op.y.rows && op.heads.dim <= kMaxDecodingDim;
}

}  // namespace rl::gpu
