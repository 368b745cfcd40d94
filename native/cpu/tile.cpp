#include "tile.h"

namespace rl {
namespace {

// With few rows there are registers for a wider tile, and it takes eight independent sums to hide a multiply's latency.
constexpr int kWideVectors = 4, kMaxSums = kTileRows * kTileVectors;

// For the same reason, a narrow block of pairs has taller tiles.
constexpr int kTallRows = 12;
template <Form F> constexpr int tile_rows(int64_t vectors) {
  return F != Form::pairs || !kPairDot || vectors >= kTileVectors ? kTileRows : vectors == 1 ? kTallRows : 8;
}

// With fewer tiles to a panel, B keeps the bus busy. With fewer steps, a tile fetches too little of an errand.
constexpr int kIdleTiles = 6, kErrandSteps = 128;

template <Form F> constexpr int kVectorBytes = F == Form::halves ? sizeof(Halves) : sizeof(Vec);

// What a tile fetches: from `at` on, `pace` bytes further at each step.
struct Walk {
  const char* at;
  int64_t pace;
};

// Each step fetches as many lines as it reads of B. They follow each other `ahead`, but for the `last`.
template <Form F, int Rows, int Vectors>
__attribute__((flatten)) void tile(const Block& block, int64_t row, int64_t vector, Walk ahead, Walk last) {
  const float* a = block.a + row * block.a_row;
  const char* b = static_cast<const char*>(block.b) + vector * kVectorBytes<F>;
  float* c = block.c + row * block.c_row + vector * kLanes;
  constexpr bool kSpansPanels = F == Form::pairs && Vectors > kTileVectors;
  const int64_t b_panel = kSpansPanels ? block.b_panel : kPanelCols * sizeof(float);
  const int64_t c_panel = kSpansPanels ? Rows * kPanelCols : kPanelCols;
  const int64_t a_row = block.a_row, a_step = block.a_step, b_step = block.b_step, c_row = block.c_row;
  const auto c_at = [&](int r, int v) {
    return c + r * c_row + v / kTileVectors * c_panel + v % kTileVectors * kLanes;
  };
  Vec sums[Rows][Vectors];
  RL_UNROLL for (int r = 0; r < Rows; r++) {
    RL_UNROLL for (int v = 0; v < Vectors; v++) sums[r][v] = block.accumulate ? load(c_at(r, v)) : Vec{};
  }
  const auto a_floats = [&](int r) { return splat(a[r * a_row]); };
  const auto b_words = [&](int v) {
    return load_bits<Words>(b + v / kTileVectors * b_panel + v % kTileVectors * sizeof(Words));
  };
  const auto step = [](Vec x, Vec y, Vec sum) { return mul_add_in_place(x, y, sum); };
  for (int64_t left = block.steps; left > 0; left--, a += a_step, b += b_step) {
    if constexpr (F != Form::floats && !kSpansPanels) {
      RL_UNROLL for (int line = 0; line + 64 < Vectors * kVectorBytes<F>; line += 64)
          __builtin_prefetch(ahead.at + line, 0, 2);
      __builtin_prefetch(last.at);
      ahead.at += ahead.pace, last.at += last.pace;
    }
    if constexpr (F == Form::floats) {
      add_outer_product(sums, a_floats, [&](int v) { return Vec(b_words(v)); }, step);
    } else if constexpr (F == Form::halves) {
      add_outer_product(
          sums, a_floats, [&](int v) { return load(reinterpret_cast<const bf16*>(b) + v * kLanes); }, step);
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
  if constexpr (kSendsOutput && Vectors == kTileVectors) {
    const int64_t out_row = block.out.row;
    const auto send = [&](auto* out) {
      RL_UNROLL for (int r = 0; r < Rows; r++) {
        RL_UNROLL for (int v = 0; v < Vectors; v++) store(out + (row + r) * out_row + v * kLanes, sums[r][v]);
      }
    };
    if (block.out.start)
      return block.out.is_bf16 ? send(static_cast<bf16*>(block.out.start)) : send(static_cast<float*>(block.out.start));
  }
  RL_UNROLL for (int r = 0; r < Rows; r++) {
    RL_UNROLL for (int v = 0; v < Vectors; v++) store(c_at(r, v), sums[r][v]);
  }
}

using Tile = void (*)(const Block&, int64_t, int64_t, Walk, Walk);

template <Form F, int Rows, int Vectors> constexpr Tile tile_if_it_fits() {
  if constexpr (Rows <= tile_rows<F>(Vectors) && Rows * Vectors <= kMaxSums &&
                (F != Form::pairs || Vectors <= kTileVectors))
    return tile<F, Rows, Vectors>;
  else
    return nullptr;
}

template <Form F, size_t... I> Tile tile_for(int64_t rows, int64_t vectors, std::index_sequence<I...>) {
  static constexpr Tile tiles[] = {tile_if_it_fits<F, I / kWideVectors + 1, I % kWideVectors + 1>()...};
  return tiles[(rows - 1) * kWideVectors + vectors - 1];
}

// Shares a region out among tiles, each of which walks through its part at a fixed pace.
class Walks {
 public:
  // A step fetches `step_bytes`. Takes from `region` the rows that the walks cover.
  RL_INLINE Walks(Region& region, int tiles, int steps, int step_bytes)
      : start_(static_cast<const char*>(region.start)) {
    if (region.rows == 0 || steps == 0 || step_bytes == 0) return;
    if (region.row_bytes <= step_bytes) {
      pace = region.stride;
      is_strided = true;
      stride_ = pace * steps;
      count_ = ceil_div(std::min<int>(region.rows, tiles * steps), steps);
      drop(region, count_ * steps);
    } else {
      parts_ = std::max(1, tiles / int(region.rows));
      part_bytes_ = ceil_div(int(region.row_bytes), parts_);
      pace = std::min(step_bytes, ceil_div(part_bytes_, steps));
      stride_ = region.stride;
      count_ = std::min<int>(region.rows, tiles);
      drop(region, count_);
    }
  }

  // Where the next tile starts, or null once all are taken.
  RL_INLINE const char* next() {
    if (count_ == 0) return nullptr;
    const char* start = start_ + part_ * part_bytes_;
    if (++part_ == parts_) part_ = 0, start_ += stride_, count_--;
    return start;
  }

  int64_t pace = 0;
  bool is_strided = false;

 private:
  static void drop(Region& region, int64_t rows) {
    region.start = static_cast<const char*>(region.start) + rows * region.stride;
    region.rows = std::max<int64_t>(0, region.rows - rows);
  }

  const char* start_;
  int64_t stride_ = 0;
  int count_ = 0, parts_ = 1, part_ = 0, part_bytes_ = 0;
};

}  // namespace

template <Form F> void multiply(const Block& block) {
  const int64_t width = block.rows * kWideVectors <= kMaxSums ? kWideVectors : kTileVectors;
  // Rows are shared out evenly, as a last tile of one or two rows would wait on its own sums.
  const int tiles = ceil_div(int(block.rows), tile_rows<F>(block.vectors));
  const int short_rows = int(block.rows) / tiles, long_tiles = int(block.rows) % tiles;
  Region regions[4];
  int count = 0, lines[4];
  Region ahead = block.fetches ? block.fetches->ahead : Region{};
  Walks walks(ahead, tiles, int(block.steps),
              F == Form::floats ? 0 : int(std::min(width, block.vectors)) * kVectorBytes<F>);
  const auto note = [&](const Region& region) {
    if (region.rows > 0) regions[count] = region, lines[count++] = (region.lines() + tiles - 1) / tiles;
  };
  if (block.fetches) {
    note(ahead);
    for (const Region& region : block.fetches->soon) note(region);
  }
  Errands* const spare = F == Form::pairs && tiles >= kIdleTiles && block.steps >= kErrandSteps ? &errands : nullptr;
  for (int64_t v = 0; v < block.vectors; v += width) {
    const int vectors = int(std::min(width, block.vectors - v));
    for (int64_t t = 0, row = 0; t < tiles; t++) {
      for (int i = 0; i < count; i++) regions[i].fetch(lines[i]);
      const int rows = short_rows + (t < long_tiles);
      const Tile run = tile_for<F>(rows, vectors, std::make_index_sequence<kTallRows * kWideVectors>());
      const char* start = walks.next();
      const Walk next = start ? Walk{start, walks.pace} : Walk{static_cast<const char*>(block.b), 0};
      const int before_last = (vectors * kVectorBytes<F> - 1) / 64 * 64;
      Walk last{next.at + before_last, next.pace};
      // At a slow pace, the other lines cover the walk.
      if (spare && next.pace <= before_last && !walks.is_strided && spare->done < spare->starts.size())
        last = {spare->starts[spare->done++], std::min<int64_t>(64, ceil_div(spare->run_bytes, block.steps))};
      run(block, row, v, next, last);
      row += rows;
    }
  }
}

void multiply_panels(const Block& block, int64_t panels) {
  constexpr int V = kTileVectors;
  static constexpr Tile tiles[][3] = {
      {tile<Form::pairs, 1, 2 * V>, tile<Form::pairs, 1, 3 * V>, tile<Form::pairs, 1, 4 * V>},
      {tile<Form::pairs, 2, 2 * V>, tile<Form::pairs, 2, 3 * V>}};
  tiles[block.rows - 1][panels - 2](block, 0, 0, {}, {});
}

template void multiply<Form::floats>(const Block&);
template void multiply<Form::halves>(const Block&);
template void multiply<Form::pairs>(const Block&);

}  // namespace rl
