// Warp-wide instructions and asynchronous copies. The fragment layouts are written as the PTX ISA's formulas ("Matrix
// Fragments for mma.m16n8k16 with floating point type", and "ldmatrix"), and share nothing with the kernels.
#include "cuda/ptx.cuh"
#include "emulator.h"

namespace emulator {
namespace {

template <class Operands> Operands& of_lane(void* const* operands, int lane) {
  return *static_cast<Operands*>(operands[lane]);
}

void require_whole_warp(unsigned mask) {
  if (mask != 0xffffffff) fail_kernel("only whole warps are emulated");
}

bool is_vector_aligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % 16 == 0; }

void require_shared_vector(const void* data) {
  if (!is_vector_aligned(data) || !is_shared_memory(data, 16)) fail_kernel("a shared address is misaligned or outside");
}

// Element i of a fragment: registers hold their elements from the low bits up.
float element(const uint32_t* registers, int i) {
  return rl::to_float(rl::bf16{uint16_t(registers[i / 2] >> i % 2 * 16)});
}

struct Shuffle {
  uint64_t value, result;
  int source_lane;
};

struct Ballot {
  bool vote;
  unsigned result;
};

struct Mma {
  float* c;
  const uint32_t* a;
  uint32_t b[2];
};

struct MatrixLoad {
  uint32_t* to;
  const uint16_t* row;
};

EMULATOR_HOT void run_mma(void* const* operands) {
  float a[16][16], b[16][8], product[16][8] = {};
  for (int lane = 0; lane < kLanes; lane++) {
    const Mma& mine = of_lane<Mma>(operands, lane);
    const int group = lane >> 2, in_group = lane % 4;
    for (int i = 0; i < 8; i++)
      a[i < 2 || (4 <= i && i < 6) ? group : group + 8][in_group * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element(mine.a, i);
    for (int i = 0; i < 4; i++) b[in_group * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = element(mine.b, i);
  }
  for (int k = 0; k < 16; k++)
    for (int row = 0; row < 16; row++)
      for (int col = 0; col < 8; col++) product[row][col] += a[row][k] * b[k][col];
  for (int lane = 0; lane < kLanes; lane++)
    for (int i = 0; i < 4; i++)
      of_lane<Mma>(operands, lane).c[i] += product[(lane >> 2) + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)];
}

// Lanes 8m…8m + 7 give the rows of matrix m. Each group of four lanes receives a row, or a column if transposed.
template <bool kTransposed> void run_matrix_load(void* const* operands) {
  for (int lane = 0; lane < kLanes; lane++) {
    for (int m = 0; m < 4; m++) {
      const auto at = [&](int row, int col) -> uint32_t { return of_lane<MatrixLoad>(operands, 8 * m + row).row[col]; };
      const int line = lane / 4, first = lane % 4 * 2;
      of_lane<MatrixLoad>(operands, lane).to[m] =
          kTransposed ? at(first, line) | at(first + 1, line) << 16 : at(line, first) | at(line, first + 1) << 16;
    }
  }
}

}  // namespace

void sync_warp() {
  meet_warp([](void* const*) {}, nullptr);
}

uint64_t shuffle(unsigned mask, uint64_t value, int source_lane) {
  require_whole_warp(mask);
  Shuffle mine{value, 0, source_lane};
  const auto exchange = [](void* const* operands) {
    for (int lane = 0; lane < kLanes; lane++) {
      Shuffle& each = of_lane<Shuffle>(operands, lane);
      each.result = of_lane<Shuffle>(operands, each.source_lane).value;
    }
  };
  meet_warp(exchange, &mine);
  return mine.result;
}

unsigned ballot(unsigned mask, bool vote) {
  require_whole_warp(mask);
  Ballot mine{vote, 0};
  const auto count = [](void* const* operands) {
    unsigned votes = 0;
    for (int lane = 0; lane < kLanes; lane++) votes |= unsigned{of_lane<Ballot>(operands, lane).vote} << lane;
    for (int lane = 0; lane < kLanes; lane++) of_lane<Ballot>(operands, lane).result = votes;
  };
  meet_warp(count, &mine);
  return mine.result;
}

void mma(float* c, const uint32_t* a, uint32_t b0, uint32_t b1) {
  Mma mine{c, a, {b0, b1}};
  meet_warp(run_mma, &mine);
}

void load_matrices(uint32_t* to, const void* row, bool transposed) {
  require_shared_vector(row);
  MatrixLoad mine{to, static_cast<const uint16_t*>(row)};
  meet_warp(transposed ? run_matrix_load<true> : run_matrix_load<false>, &mine);
}

// A real copy lands at any time before its wait. This one spoils the old data at once, and brings the new data last.
void copy_async(void* to, const void* from, bool real) {
  require_shared_vector(to);
  if (!is_vector_aligned(from)) fail_kernel("a copy's source is misaligned");
  memset(to, 0xff, 16);
  own_copies().pending.push_back({to, real ? from : nullptr, own_copies().committed});
}

void prefetch(const void* from, uint32_t bytes) {
  if (!is_vector_aligned(from) || bytes % 16 != 0 || !is_device_memory(from, bytes))
    fail_kernel("a prefetch is misaligned or outside");
}

void commit_copies() { own_copies().committed++; }

void wait_copies(int pending) {
  Copies& copies = own_copies();
  auto copy = copies.pending.begin();
  for (; copy != copies.pending.end() && copy->group < copies.committed - pending; ++copy)
    copy->from ? memcpy(copy->to, copy->from, 16) : memset(copy->to, 0, 16);
  copies.pending.erase(copies.pending.begin(), copy);
}

}  // namespace emulator
