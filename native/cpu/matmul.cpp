// A task owns a block of the output, as fp32 panels. It walks the depth in slices: a slice of A is converted once and
// stays in L2, while each panel of B passes through L1 and meets every row of it.
#include "matmul.h"

#include "kernels.h"
#include "weights.h"

namespace rl {
namespace {

constexpr int64_t kBlockRows = 192, kBlockCols = 384;
constexpr int64_t kSliceFloats = 48 * 1024;
// The depth of a panel that has to be rewritten before use, and the unit of every slice's depth.
constexpr int64_t kPanelDepth = kPairDot ? 128 : 256, kDepthUnit = 64;
// Added to the stride of A's rows, so that they fall in different cache sets.
constexpr int64_t kSkew = 16;

struct Range {
  int64_t first, size;
  int64_t end() const { return first + size; }
};

// Part `index` of `parts` near-equal ones, in whole units.
Range share(int64_t total, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = ceil_div(total, unit), first = units * index / parts * unit;
  return {first, std::min(total, units * (index + 1) / parts * unit) - first};
}

class Task {
 public:
  static constexpr int64_t kSumFloats = kBlockRows * kBlockCols;
  static constexpr int64_t kAFloats = kSliceFloats + kSkew * (kBlockRows + kPanelDepth) + kPanelDepth * kSkew;
  static constexpr int64_t kFloats = kSumFloats + kAFloats + 2 * kPanelDepth * kPanelCols;

  Task(const Product& product, Range rows, Range cols, float* memory)
      : product_(product), rows_(rows), cols_(cols), sums_(memory), a_(sums_ + kSumFloats), b_(a_ + kAFloats) {}

  void run() {
    for (const Term& term : product_.terms) add(term, &term == &product_.terms[0]);
    with_type(product_.out.tensor.type, [&](auto type) { write<decltype(type)>(); });
  }

 private:
  float* panel_sums(int64_t col) const { return sums_ + (col - cols_.first) * rows_.size; }

  void add(const Term& term, bool is_first) {
    const int64_t begin = std::max(cols_.first, term.column / kPanelCols * kPanelCols);
    const int64_t end = std::min(cols_.end(), term.column + term.b.cols());
    if (begin >= end) return;
    const View& b = term.b;
    const int64_t total = b.rows();
    const bool forward = b.tensor.packed && b.is_transposed, halves = b.tensor.type == DType::bf16;
    // With few rows the time goes to reading weights, so a slice is as deep as fits and each panel is read in one run.
    const int64_t fits = kSliceFloats / rows_.size / kDepthUnit * kDepthUnit;
    const int64_t slices = ceil_div(total, forward ? fits : std::min(fits, kPanelDepth));
    for (int64_t slice = 0; slice < slices; slice++) {
      const Range depth = share(total, kDepthUnit, slices, slice);
      Block block = load_a(term.a, depth, halves && kPairDot);
      block.accumulate = !is_first || slice > 0;
      for (int64_t col = begin; col < end; col += kPanelCols) {
        block.c = panel_sums(col);
        block.vectors = ceil_div(std::min<int64_t>(kPanelCols, end - col), kLanes);
        if (!b.tensor.packed)
          add_plain(block, b, depth, col - term.column);
        else if (forward)
          add_packed(block, b.tensor, depth, col);
        else
          add_transposed(block, b.tensor, depth, col);
      }
    }
  }

  // Copies a slice of A as fp32, or as pairs of bf16. An odd depth is padded with a zero.
  Block load_a(const View& a, Range depth, bool as_pairs) const {
    const Range outer = a.is_transposed ? depth : rows_, inner = a.is_transposed ? rows_ : depth;
    const int64_t stride = round_up(as_pairs ? ceil_div(inner.size, 2) : inner.size, kSkew) + kSkew;
    with_type(a.tensor.type, [&](auto from) {
      with_type(as_pairs ? DType::bf16 : DType::f32, [&](auto to) {
        for (int64_t i = 0; i < outer.size; i++) {
          auto* row = reinterpret_cast<decltype(to)*>(a_ + i * stride);
          convert(row, a.at<decltype(from)>(outer.first + i, inner.first), inner.size);
          row[inner.size] = {};
        }
      });
    });
    Block block{};
    block.a = a_;
    block.a_row = a.is_transposed ? 1 : stride;
    block.a_step = a.is_transposed ? stride : 1;
    block.b = b_;
    block.b_step = kPanelCols * sizeof(float);
    block.steps = depth.size;
    block.c_row = kPanelCols;
    block.rows = rows_.size;
    return block;
  }

  // An fp32 B is read where it lies if whole vectors of it line up with the panel. `col` may be negative.
  void add_plain(Block block, const View& b, Range depth, int64_t col) const {
    const int64_t width = block.vectors * kLanes;
    const int64_t begin = std::max<int64_t>(0, -col), end = std::min(width, b.cols() - col);
    const bool whole = begin == 0 && end == width;
    if (whole && !b.is_transposed) {
      block.b = b.at<float>(depth.first, col);
      block.b_step = b.tensor.cols * sizeof(float);
    } else if (whole && depth.size % kLanes == 0) {
      for (int64_t j = 0; j < width; j += kLanes)
        for (int64_t k = 0; k < depth.size; k += kLanes)
          transpose_square(b_ + k * kPanelCols + j, kPanelCols, b.at<float>(col + j, depth.first + k), b.tensor.cols);
    } else {
      std::fill_n(b_, depth.size * kPanelCols, 0.0f);
      for (int64_t k = 0; k < depth.size; k++)
        for (int64_t j = begin; j < end; j++)
          b_[k * kPanelCols + j] =
              b.is_transposed ? *b.at<float>(col + j, depth.first + k) : *b.at<float>(depth.first + k, col + j);
    }
    multiply<Form::floats>(block);
  }

  void add_packed(Block block, const Tensor& weight, Range depth, int64_t col) const {
    if (weight.type == DType::f32) {
      block.b = packed_at<float>(weight, col, depth.first);
      return multiply<Form::floats>(block);
    }
    block.b = packed_at<bf16>(weight, col, depth.first);
    block.ahead = reinterpret_cast<const char*>(packed_at<bf16>(weight, col + kPanelCols, depth.first));
    block.steps = ceil_div(depth.size, 2);
    multiply<Form::pairs>(block);
  }

  // The backward product transposes a panel at a time, so the weights are stored only once.
  void add_transposed(Block block, const Tensor& weight, Range depth, int64_t col) const {
    if (weight.type == DType::f32) {
      transpose_panel(b_, weight, depth, col, block.vectors);
      return multiply<Form::floats>(block);
    }
    bf16* rows = reinterpret_cast<bf16*>(b_ + kPanelDepth * kPanelCols);
    transpose_panel(rows, weight, depth, col, block.vectors);
    if (!kPairDot) {
      convert(b_, rows, depth.size * kPanelCols);
      return multiply<Form::floats>(block);
    }
    block.steps = ceil_div(depth.size, 2);
    for (int64_t step = 0; step < block.steps; step++) {
      for (int64_t j = 0; j < block.vectors * kLanes; j += kLanes) {
        const bf16* even = rows + 2 * step * kPanelCols + j;
        store_bits(b_ + step * kPanelCols + j, Words(load(even)) >> 16 | Words(load(even + kPanelCols)));
      }
    }
    multiply<Form::pairs>(block);
  }

  // Writes plain rows `depth` of the weight, from column `col`, `kPanelCols` apart.
  template <class T>
  static void transpose_panel(T* to, const Tensor& weight, Range depth, int64_t col, int64_t vectors) {
    constexpr int64_t per_word = 4 / sizeof(T);
    for (int64_t n = 0; n < depth.size; n += kLanes) {
      for (int64_t k = 0; k < vectors * kLanes; k += kLanes * per_word) {
        const T* from = packed_at<T>(weight, depth.first + n, col + k);
        // The next panel's square: its rows are too far apart for the processor to foresee.
        for (int64_t i = 0; i < kLanes; i++) __builtin_prefetch(from + (kPanelCols + i * per_word) * kPanelCols, 0, 2);
        transpose_square(to + n * kPanelCols + k, kPanelCols / per_word, from, kPanelCols);
      }
    }
  }

  template <class T> void write() const {
    const Product& p = product_;
    for (int64_t i = 0; i < rows_.size; i++) {
      const int64_t row = rows_.first + i;
      for_lanes(cols_.size, [&](int64_t j, int n) {
        const int64_t col = cols_.first + j, within = uint64_t(j) % kPanelCols;
        Vec value = load(panel_sums(col - within) + i * kPanelCols + within) * p.scale;
        if (p.bias) value += load(p.bias + col, n);
        if (p.out.is_transposed) {
          for (int lane = 0; lane < n; lane++) *p.out.at<float>(col + lane, row) += value[lane];
        } else {
          T* out = p.out.at<T>(row, col);
          store(out, p.accumulate ? value + load(out, n) : value, n);
        }
      });
    }
  }

  const Product& product_;
  Range rows_, cols_;
  float *sums_, *a_, *b_;
};

struct Grid {
  int64_t row_blocks, col_blocks;
  int64_t tasks() const { return row_blocks * col_blocks; }
};

// The fewest blocks that fit the caches, then more until the threads get equal shares.
Grid grid_for(const Product& product, int64_t threads) {
  const int64_t rows = product.out.rows(), cols = product.out.cols();
  Grid grid{ceil_div(rows, kBlockRows), ceil_div(cols, kBlockCols)};
  while (grid.tasks() % threads != 0 && grid.tasks() < 8 * threads) {
    const bool split_cols = cols / (grid.col_blocks + 1) >= kPanelCols;
    const bool split_rows = rows / (grid.row_blocks + 1) >= kTileRows;
    if (split_cols && !(split_rows && rows / grid.row_blocks > cols / grid.col_blocks))
      grid.col_blocks++;
    else if (split_rows)
      grid.row_blocks++;
    else
      break;
  }
  return grid;
}

}  // namespace

void matmul(Pool& pool, const std::vector<Product>& products) {
  std::vector<Grid> grids;
  int64_t tasks = 0;
  for (const Product& product : products) tasks += grids.emplace_back(grid_for(product, pool.threads())).tasks();
  pool.run(tasks, Task::kFloats, [&](int64_t index, float* memory) {
    size_t i = 0;
    while (index >= grids[i].tasks()) index -= grids[i++].tasks();
    const View& out = products[i].out;
    const Range rows = share(out.rows(), 1, grids[i].row_blocks, index / grids[i].col_blocks);
    const Range cols = share(out.cols(), kPanelCols, grids[i].col_blocks, index % grids[i].col_blocks);
    Task(products[i], rows, cols, memory).run();
  });
}

}  // namespace rl
