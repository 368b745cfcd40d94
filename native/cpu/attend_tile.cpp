#include "attend_tile.h"

#include <array>

#include "common/ops.h"
#include "tile.h"

namespace rl::attend {
namespace {

template <class S, int Rows, int Vectors>
__attribute__((flatten)) void tile(const Product& product, const float* a, const Column* columns, float* c) {
  const int64_t a_row = product.a_row, a_step = product.a_step, b_step = product.b_step, c_row = product.c_row;
  Vec sums[Rows][Vectors];
  int64_t offsets[Vectors];
  RL_UNROLL for (int v = 0; v < Vectors; v++) {
    offsets[v] = columns[v].b - columns[0].b;
    RL_UNROLL for (int r = 0; r < Rows; r++) sums[r][v] =
        product.accumulate ? load(c + r * c_row + columns[v].c) : Vec{};
  }
  const auto run_through = [&](auto between_steps) {
    for (const Run *run = product.runs, *end = run + product.run_count; run < end; run++) {
      const uint32_t* b = run->b + columns[0].b;
      const auto a_floats = [&](int r) { return splat(a[r * a_row]); };
      const auto b_words = [&](int v) { return load_bits<Words>(b + offsets[v]); };
      const auto step = [](Vec x, Vec y, Vec sum) { return mul_add_in_place(x, y, sum); };
      for (int64_t left = run->steps; left > 0; left--, a += a_step, b += b_step) {
        between_steps();
        if constexpr (sizeof(S) == 4) {
          add_outer_product(sums, a_floats, [&](int v) { return Vec(b_words(v)); }, step);
        } else if constexpr (kPairDot) {
          const auto a_pairs = [&](int r) { return Words{} + load_bits<uint32_t>(a + r * a_row); };
          add_outer_product(sums, a_pairs, b_words, [](Words x, Words y, Vec sum) { return pair_dot(x, y, sum); });
        } else {
          add_outer_product(sums, a_floats, [&](int v) { return low_halves(b_words(v)); }, step);
          a += a_step;
          // There is no register to keep B's words in, so make the compiler read them again rather than spill a sum.
          asm("" : "+r"(b));
          add_outer_product(sums, a_floats, [&](int v) { return high_halves(b_words(v)); }, step);
        }
      }
    }
  };
  if (product.fetcher) {
    Fetcher fetcher = *product.fetcher;
    run_through([&] { fetcher.step(); });
    product.fetcher->at = fetcher.at;
  } else {
    run_through([] {});
  }
  RL_UNROLL for (int v = 0; v < Vectors; v++) {
    float* to = c + columns[v].c;
    RL_UNROLL for (int r = 0; r < Rows; r++) store(to + r * c_row, sums[r][v]);
  }
}

using Tile = void (*)(const Product&, const float*, const Column*, float*);

template <class S, size_t... I> constexpr std::array<Tile, sizeof...(I)> tiles_of(std::index_sequence<I...>) {
  return {tile<S, I / kVectors + 1, std::min<int>(I % kVectors + 1, tile_width(I / kVectors + 1))>...};
}

// The size of the next of the parts that `left` is cut into. The last two share evenly, as a tile of few sums would
// wait on them.
RL_INLINE int64_t next_part(int64_t left, int64_t most) {
  return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

}  // namespace

template <class S> void multiply(const Product& product) {
  static constexpr auto tiles = tiles_of<S>(std::make_index_sequence<kRows * kVectors>());
  const float* a = static_cast<const float*>(product.a);
  for (int64_t column = 0, vectors; column < product.column_count; column += vectors) {
    vectors = next_part(product.column_count - column, tile_width(product.rows));
    for (int64_t row = 0, rows; row < product.rows; row += rows) {
      rows = next_part(product.rows - row, kRows);
      tiles[(rows - 1) * kVectors + vectors - 1](product, a + row * product.a_row, product.columns + column,
                                                 product.c + row * product.c_row);
    }
  }
}

template void multiply<float>(const Product&);
template void multiply<bf16>(const Product&);

const Column* adjacent_columns() {
  static constexpr auto columns = [] {
    std::array<Column, Heads::kMaxDim / kLanes> all{};
    for (int64_t i = 0; i < int64_t(all.size()); i++) all[i] = {i * kLanes, i * kLanes};
    return all;
  }();
  return columns.data();
}

}  // namespace rl::attend
