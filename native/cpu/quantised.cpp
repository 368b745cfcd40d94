// quantise and expand, and products with a quantised weight. A value is rounded to bf16 before it is used, and sums
// run as in tile.h. So a product gives the bytes that it gives on the expanded weight.
#include "quantised.h"

#include "kernels.h"
#include "levels.h"
#include "weights.h"

namespace rl {
namespace {

// How far ahead of the codes in hand the next are fetched. A panel's blocks, and the panels, follow each other.
constexpr int64_t kAheadBytes = 4096;

char* block_at(const Tensor& weight, int64_t n, int64_t k) {
  const int64_t index = n / kPanelCols * ceil_div(weight.cols, kBlockValues) + k / kBlockValues;
  return static_cast<char*>(weight.data) + index * kPanelCols * block_bytes(weight.code_bits);
}

bf16* scales_of(char* block) { return reinterpret_cast<bf16*>(block); }
uint32_t* words_of(char* block) { return reinterpret_cast<uint32_t*>(scales_of(block) + kPanelCols); }

// The level of each word's code number `index`. At 8 bits it comes times `kByteFactor`.
template <int Bits> RL_INLINE Vec levels_at(Words words, int index) {
  if constexpr (Bits == 8)
    return signed_bytes(words, index);
  else
    return look_up(nf4_levels(), words >> 4 * index);
}

// Calls `use(pair, v, first, second)` with the unrounded values of each pair of columns, in order, for `Vectors`
// vectors of rows from `n`.
template <int Bits, int Vectors, class Use>
RL_INLINE void for_pairs(const Tensor& weight, int64_t n, int64_t k, int64_t depth, Use use) {
  constexpr int kCodes = kWordCodes<Bits>;
  const float unit = level_unit<Bits>(Bits == 8 ? 1 / kByteFactor : 1);
  char* block = block_at(weight, n, k);
  const int64_t lane = n % kPanelCols;
  // Passes over parts of a panel take turns at fetching the next one, so that memory is still read straight through.
  constexpr int kParts = kTileVectors / Vectors;
  const int64_t panel_bytes = block_at(weight, n + kPanelCols, k) - block;
  const char* ahead = block + (kParts == 1 ? kAheadBytes : panel_bytes + panel_bytes * lane / kPanelCols);
  const auto fetch = [&](int bytes) {
    RL_UNROLL for (int line = 0; line < bytes; line += 64) __builtin_prefetch(ahead + line, 0, kParts == 1 ? 3 : 2);
    ahead += bytes;
  };
  for (int64_t done = 0, at = k % kBlockValues; done < depth; block += kPanelCols * block_bytes(Bits), at = 0) {
    Vec units[Vectors];
    RL_UNROLL for (int v = 0; v < Vectors; v++) units[v] = load(scales_of(block) + lane + v * kLanes) * unit;
    fetch(2 * Vectors * kLanes);
    for (; at < kBlockValues && done < depth; at += kCodes, done += kCodes) {
      const uint32_t* words = words_of(block) + at / kCodes * kPanelCols + lane;
      fetch(4 * Vectors * kLanes);
      RL_UNROLL for (int i = 0; i < kCodes; i += 2) {
        RL_UNROLL for (int v = 0; v < Vectors; v++) {
          const Words codes = load_bits<Words>(words + v * kLanes);
          use(done / 2 + i / 2, v, levels_at<Bits>(codes, i) * units[v], levels_at<Bits>(codes, i + 1) * units[v]);
        }
      }
    }
  }
}

// With more rows than four, there are registers for only half of the panel at a time.
template <int Bits, int Rows>
__attribute__((flatten)) void direct_tile(const Block& block, const Tensor& weight, int64_t n, int64_t k,
                                          int64_t depth) {
  constexpr int kVectors = Rows <= 4 ? kTileVectors : kTileVectors / 2;
  const float* a = block.a;
  const int64_t a_row = block.a_row;
  for (int64_t lane = 0; lane < block.vectors * kLanes; lane += kVectors * kLanes) {
    const auto c_at = [&](int r, int v) { return block.c + r * block.c_row + lane + v * kLanes; };
    Vec sums[Rows][kVectors];
    RL_UNROLL for (int r = 0; r < Rows; r++) {
      RL_UNROLL for (int v = 0; v < kVectors; v++) sums[r][v] = block.accumulate ? load(c_at(r, v)) : Vec{};
    }
    for_pairs<Bits, kVectors>(weight, n + lane, k, depth, [&](int64_t pair, int v, Vec first, Vec second) {
      RL_UNROLL for (int r = 0; r < Rows; r++) {
        Vec& sum = sums[r][v];
        if constexpr (kPairDot) {
          sum = pair_dot(Words{} + load_bits<uint32_t>(a + r * a_row + pair), nearest_pairs(first, second), sum);
        } else {
          sum = mul_add(splat(a[r * a_row + 2 * pair]), nearest_bf16(first), sum);
          sum = mul_add(splat(a[r * a_row + 2 * pair + 1]), nearest_bf16(second), sum);
        }
      }
    });
    RL_UNROLL for (int r = 0; r < Rows; r++) {
      RL_UNROLL for (int v = 0; v < kVectors; v++) store(c_at(r, v), sums[r][v]);
    }
  }
}

template <int Bits, size_t... I> auto direct_tile_for(int64_t rows, std::index_sequence<I...>) {
  static constexpr decltype(&direct_tile<Bits, 1>) tiles[] = {direct_tile<Bits, I + 1>...};
  return tiles[rows - 1];
}

// A block's values as bf16 holds them, and zeros after the first `count`.
template <class T> RL_INLINE void read_block(float* to, const T* from, int64_t count) {
  RL_UNROLL for (int k = 0; k < kBlockValues; k += kLanes) {
    const Vec values = k < count ? load(from + k, int(std::min<int64_t>(count - k, kLanes))) : Vec{};
    bf16 rounded[kLanes];
    store(rounded, values);
    store(to + k, sizeof(T) == sizeof(bf16) ? values : load(rounded));
  }
}

// Quantises one block of `kLanes` rows, and stores `count` of them from row `n`.
template <int Bits>
void quantise_block(const float (&rows)[kLanes][kBlockValues], char* block, int64_t n, int64_t count) {
  Vec columns[kBlockValues];
  for (int k = 0; k < kBlockValues; k += kLanes) transpose_square(columns + k, kLanes, rows[0] + k, kBlockValues);
  // Compared as integers, NaN is the largest, so it spoils its block and does not vanish.
  Ints largest{};
  for (const Vec& column : columns) {
    const Ints size = Ints(column) & INT32_MAX;
    largest = size > largest ? size : largest;
  }
  bf16 scales[kLanes];
  store(scales, Vec(largest));
  const auto keep = [&](const auto* lanes, auto* to) {
    if (count == kLanes)
      memcpy(to + n % kPanelCols, lanes, kLanes * sizeof *to);
    else
      std::copy_n(lanes + n % kLanes, count, to + n % kPanelCols);
  };
  keep(scales, scales_of(block));
  for (int word = 0; word < kBlockValues / kWordCodes<Bits>; word++) {
    Words codes{};
    RL_UNROLL for (int i = 0; i < kWordCodes<Bits>; i++) {
      const Vec code = nearest_code<Bits>(columns[word * kWordCodes<Bits> + i], Vec(largest));
      codes |= (Words(code) & ((1 << Bits) - 1)) << Bits * i;
    }
    uint32_t words[kLanes];
    store_bits(words, codes);
    keep(words, words_of(block) + word * kPanelCols);
  }
}

}  // namespace

void expand_panel(void* to, const Tensor& weight, int64_t n, int64_t k, int64_t depth) {
  with_code_bits(weight.code_bits, [&](auto bits) {
    for_pairs<bits(), kTileVectors>(weight, n, k, depth, [to](int64_t pair, int v, Vec first, Vec second) {
      store_bits(static_cast<uint32_t*>(to) + pair * kPanelCols + v * kLanes, nearest_pairs(first, second));
    });
  });
}

void multiply_directly(const Block& block, const Tensor& weight, int64_t n, int64_t k, int64_t depth) {
  with_code_bits(weight.code_bits, [&](auto bits) {
    direct_tile_for<bits()>(block.rows, std::make_index_sequence<kMostDirectRows>())(block, weight, n, k, depth);
  });
}

Region blocks_at(const Tensor& weight, int64_t n, int64_t rows, int64_t k) {
  const int64_t bytes = kPanelCols * block_bytes(weight.code_bits);
  // A block may be wider than a panel, and is then in the cache from the panel before.
  if (k % kBlockValues != 0) return {};
  return {block_at(weight, n, k), ceil_div(rows, kPanelCols), bytes, bytes * ceil_div(weight.cols, kBlockValues)};
}

void run(Pool& pool, const Quantise& op) {
  const int64_t first = op.first_row, end = first + op.source.rows, cols = op.source.cols;
  if (first == end) return;
  pool.run(ceil_div(end, kLanes) - first / kLanes, 0, [&](int64_t task, float*) {
    const int64_t top = (first / kLanes + task) * kLanes;
    const int64_t begin = std::max(top, first), count = std::min(top + kLanes, end) - begin;
    float rows[kLanes][kBlockValues] = {};
    for (int64_t k = 0; k < cols; k += kBlockValues) {
      for (int64_t n = begin; n < begin + count; n++) {
        with_type(op.source.type, [&](auto from) {
          read_block(rows[n - top], op.source.row<decltype(from)>(n - first) + k, cols - k);
        });
      }
      with_code_bits(op.weight.code_bits,
                     [&](auto bits) { quantise_block<bits()>(rows, block_at(op.weight, top, k), begin, count); });
    }
  });
}

void run(Pool& pool, const Expand& op) {
  pool.run(round_up(op.y.rows, 64) / kPanelCols, 0, [&](int64_t panel, float*) {
    const int64_t n = panel * kPanelCols;
    expand_panel(packed_at<bf16>(op.y, n, 0), op.weight, n, 0, round_up(op.y.cols, 32));
  });
}

}  // namespace rl
