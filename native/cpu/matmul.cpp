// A task owns a block of the output. It converts a slice of A once, which stays in L2 while each panel of B passes
// through L1 and meets every row of it. Sums wait as fp32 panels until every slice and term is in.
#include "matmul.h"

#include "kernels.h"
#include "quantised.h"
#include "weights.h"

namespace rl {
namespace {

// What a task keeps of A and of its sums, and the depth of a panel that has to be rewritten before use.
constexpr int64_t kSliceFloats = 72 * 1024, kSumFloats = 72 * 1024, kPanelDepth = kPairDot ? 192 : 768;
constexpr int64_t kMostRows = kPairDot ? 192 : 96, kDepthUnit = 64;
// If A is one slice, this many sums are written out at a time, while they are still in the cache.
constexpr int64_t kStripFloats = 256 * kMostRows / 2;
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

// The largest block of the output for one task, and the deepest slice.
struct Limits {
  int64_t rows, cols, depth;
};

Limits limits_of(const Term& term) {
  // A sum over tokens. B's rows are often a power of two apart, and then the caches hold few of them.
  if (term.a.is_transposed) return {kMostRows / 2, 768, kDepthUnit};
  // Reading B where it lies costs nothing, so few rows are enough, and that leaves room for all of A's depth.
  const View& b = term.b;
  if (b.tensor.packed ? b.is_transposed : !b.is_transposed && b.cols() % kLanes == 0 && term.column % kPanelCols == 0)
    return {kMostRows / 2, 1536, INT32_MAX};
  return {kMostRows, 768, kPanelDepth};
}

bool takes_pairs(const Term& term) { return kPairDot && term.b.tensor.packed && term.b.tensor.type == DType::bf16; }

class Task {
 public:
  static constexpr int64_t kAFloats = kSliceFloats + 2 * kSkew * kMostRows;
  static constexpr int64_t kFloats = kSumFloats + kAFloats + kPanelDepth * kPanelCols;

  Task(const Product& product, Range rows, float* memory)
      : product_(product), rows_(rows), sums_(memory), a_(sums_ + kSumFloats), b_(a_ + kAFloats) {}

  void run(Range cols) {
    const int64_t most = (slices_of(product_.terms[0]) == 1 ? kStripFloats : kSumFloats) / rows_.size;
    const int64_t strips = ceil_div(cols.size, most / kPanelCols * kPanelCols);
    for (int64_t strip = 0; strip < strips; strip++) {
      cols_ = share(cols.size, kPanelCols, strips, strip);
      cols_.first += cols.first;
      for (const Term& term : product_.terms) add(term, &term == &product_.terms[0]);
      with_type(product_.out.tensor.type, [&](auto type) { write<decltype(type)>(); });
    }
  }

 private:
  int64_t slices_of(const Term& term) const {
    const int64_t fits = kSliceFloats / rows_.size / kDepthUnit * kDepthUnit * (takes_pairs(term) ? 2 : 1);
    return ceil_div(term.b.rows(), std::min(fits, limits_of(term).depth));
  }

  void add(const Term& term, bool is_first) {
    const int64_t begin = std::max(cols_.first, term.column / kPanelCols * kPanelCols);
    const int64_t end = std::min(cols_.end(), term.column + term.b.cols());
    if (begin >= end) return;
    const View& b = term.b;
    for (int64_t slice = 0, slices = slices_of(term); slice < slices; slice++) {
      const Range depth = share(b.rows(), kDepthUnit, slices, slice);
      // Only the first term's A is copied, so a single slice of it serves every strip.
      Block block =
          is_first ? copy_a(term, depth) : Block{term.a.at<float>(rows_.first, depth.first), term.a.tensor.cols, 1};
      block.b = b_;
      block.b_step = kPanelCols * sizeof(float);
      block.steps = depth.size;
      block.c_row = kPanelCols;
      block.accumulate = !is_first || slice > 0;
      block.rows = rows_.size;
      with_type(b.tensor.type, [&](auto type) {
        using T = decltype(type);
        for (int64_t col = begin, panels = 1; col < end; col += panels * kPanelCols) {
          block.c = sums_ + (col - cols_.first) * rows_.size;
          block.vectors = ceil_div(std::min<int64_t>(kPanelCols, end - col), kLanes);
          if (is_first && slice == slices - 1) block.output = output_at(col);
          if (!b.tensor.packed)
            add_plain<T>(block, b, depth, col - term.column);
          else if (b.tensor.code_bits)
            b.is_transposed ? add_quantised(block, b.tensor, depth, col)
                            : add_quantised_transposed(block, b.tensor, depth, col);
          else if (b.is_transposed)
            panels = add_packed<T>(block, b.tensor, depth, {col, end - col});
          else
            add_transposed<T>(block, b.tensor, depth, col);
        }
      });
    }
  }

  // Where a panel of sums will be written. A store that misses the cache waits for its line as a load does.
  Region output_at(int64_t col) const {
    const View& out = product_.out;
    if (out.is_transposed) return {};
    const int64_t size = element_bytes(out.tensor.type), stride = out.tensor.cols * size;
    return {static_cast<const char*>(out.tensor.data) + rows_.first * stride + (out.first_col + col) * size, rows_.size,
            std::min<int64_t>(kPanelCols, out.cols() - col) * size, stride};
  }

  // Copies a slice of A as fp32, or as pairs of bf16, unless it is there already. Zeros follow each row.
  Block copy_a(const Term& term, Range depth) {
    const View& a = term.a;
    const bool as_pairs = takes_pairs(term);
    const Range outer = a.is_transposed ? depth : rows_, inner = a.is_transposed ? rows_ : depth;
    const int64_t stride = round_up(as_pairs ? ceil_div(inner.size, 2) : inner.size, kSkew) + kSkew;
    if (std::exchange(copied_depth_, depth.first) != depth.first) {
      with_type(a.tensor.type, [&](auto from) {
        with_type(as_pairs ? DType::bf16 : DType::f32, [&](auto to) {
          for (int64_t i = 0; i < outer.size; i++) {
            auto* row = reinterpret_cast<decltype(to)*>(a_ + i * stride);
            convert(row, a.at<decltype(from)>(outer.first + i, inner.first), inner.size);
            memset(row + inner.size, 0, kCodeRun * sizeof *row);
          }
        });
      });
    }
    return a.is_transposed ? Block{a_, 1, stride} : Block{a_, stride, 1};
  }

  // A plain B is read where it lies if whole vectors of it line up with the panel. `col` may be negative.
  template <class T> void add_plain(Block block, const View& b, Range depth, int64_t col) const {
    const int64_t width = block.vectors * kLanes;
    const int64_t begin = std::max<int64_t>(0, -col), end = std::min(width, b.cols() - col);
    const bool whole = begin == 0 && end == width;
    if (whole && !b.is_transposed) {
      block.b = b.at<T>(depth.first, col);
      block.b_step = b.tensor.cols * sizeof(T);
      const int64_t next = col * sizeof(T) % 64 == 0 ? std::min(depth.size, b.rows() - depth.end()) : 0;
      block.soon = {b.at<T>(depth.end(), col), next, width * int64_t{sizeof(T)}, block.b_step};
      return multiply<kRowsOf<T>>(block);
    }
    if (whole && std::is_same_v<T, float> && depth.size % kLanes == 0) {
      for (int64_t j = 0; j < width; j += kLanes)
        for (int64_t k = 0; k < depth.size; k += kLanes)
          transpose_square(b_ + k * kPanelCols + j, kPanelCols, b.at<T>(col + j, depth.first + k), b.tensor.cols);
    } else {
      std::fill_n(b_, depth.size * kPanelCols, 0.0f);
      for (int64_t k = 0; k < depth.size; k++)
        for (int64_t j = begin; j < end; j++)
          b_[k * kPanelCols + j] =
              to_float(b.is_transposed ? *b.at<T>(col + j, depth.first + k) : *b.at<T>(depth.first + k, col + j));
    }
    multiply<Form::floats>(block);
  }

  // Takes the first few panels of `cols`, and returns how many.
  template <class T> int64_t add_packed(Block block, const Tensor& weight, Range depth, Range cols) const {
    block.b = packed_at<T>(weight, cols.first, depth.first);
    block.ahead = packed_at<T>(weight, cols.first + kPanelCols, depth.first);
    block.b_panel = static_cast<const char*>(block.ahead) - static_cast<const char*>(block.b);
    block.steps = ceil_div(depth.size, kPerWord<T>);
    const int64_t panels = kPerWord<T> == 2 ? std::min(panels_at_once(rows_.size), cols.size / kPanelCols) : 1;
    if (panels > 1)
      multiply_panels(block, panels);
    else
      multiply<kPanelsOf<T>>(block);
    return std::max<int64_t>(panels, 1);
  }

  // Makes `kLanes` outputs of a packed panel into the steps of B from `n` on.
  template <class T> RL_INLINE void transpose_strip(const T* from, int64_t n, int64_t vectors) const {
    float* to = b_ + n / kPerWord<T> * kPanelCols;
    for (int64_t k = 0; k < vectors * kLanes; k += kLanes)
      transpose_square<kPerWord<T>>(to + k, kPanelCols, from + k * kPanelCols, kPanelCols);
  }

  // The backward product transposes a panel at a time, so the weights are stored only once.
  template <class T> void add_transposed(Block block, const Tensor& weight, Range depth, int64_t col) const {
    for (int64_t n = 0; n < depth.size; n += kLanes)
      transpose_strip(packed_at<T>(weight, depth.first + n, col), n, block.vectors);
    constexpr int64_t line = kPanelCols * sizeof(T);
    // After the strip's last panel comes its first one again, a slice deeper.
    const bool is_last = col + kPanelCols >= cols_.end();
    const T* next =
        is_last ? packed_at<T>(weight, depth.end(), cols_.first) : packed_at<T>(weight, depth.first, col + kPanelCols);
    block.soon = {next, ceil_div(depth.size, kPanelCols), line * kPanelCols, line * round_up(weight.cols, 32)};
    block.steps = ceil_div(depth.size, kPerWord<T>);
    multiply<kPanelsOf<T>>(block);
  }

  // Many rows share a piece of the panel, which is expanded into L1.
  void add_quantised(Block block, const Tensor& weight, Range depth, int64_t col) const {
    if (rows_.size <= kMostDirectRows) return multiply_directly(block, weight, col, depth.first, depth.size);
    for (int64_t k = depth.first; k < depth.end(); k += kPanelDepth) {
      const int64_t size = std::min(kPanelDepth, depth.end() - k);
      expand_panel(b_, weight, col, k, size);
      block.steps = ceil_div(size, 2);
      multiply<Form::pairs>(block);
      block.a += kPairDot ? size / 2 : size;
      block.accumulate = true;
    }
  }

  void add_quantised_transposed(Block block, const Tensor& weight, Range depth, int64_t col) const {
    alignas(64) bf16 square[kPanelCols * kPanelCols];
    for (int64_t n = 0; n < depth.size; n += kLanes) {
      if (n % kPanelCols == 0) expand_panel(square, weight, depth.first + n, col, kPanelCols);
      transpose_strip(square + n % kPanelCols * 2, n, block.vectors);
    }
    block.soon = blocks_at(weight, depth.first, depth.size, col + kPanelCols);
    block.steps = ceil_div(depth.size, 2);
    multiply<Form::pairs>(block);
  }

  template <class T> void write() const {
    const Product& p = product_;
    const float scale = p.scale, *bias = p.bias ? p.bias + cols_.first : nullptr;
    const int64_t panel_floats = rows_.size * kPanelCols, size = cols_.size;
    const auto each_row = [&](const auto& emit) {
      for (int64_t i = 0; i < rows_.size; i++) {
        const float* sums = sums_ + i * kPanelCols;
        T* out =
            p.out.is_transposed ? p.out.at<T>(cols_.first, rows_.first + i) : p.out.at<T>(rows_.first + i, cols_.first);
        const auto put = [=](const float* from, int64_t j, int n) {
          const Vec value = load(from) * scale;
          emit(out, j, n, bias ? value + load(bias + j, n) : value);
        };
        int64_t j = 0;
        for (; j + kPanelCols <= size; j += kPanelCols, sums += panel_floats)
          RL_UNROLL for (int v = 0; v < kPanelCols; v += kLanes) put(sums + v, j + v, kLanes);
        for_lanes(size - j, [=](int64_t v, int n) { put(sums + v, j + v, n); });
      }
    };
    if constexpr (std::is_same_v<T, float>) {
      if (p.out.is_transposed)
        return each_row([stride = p.out.tensor.cols](T* out, int64_t j, int n, Vec value) {
          for (int lane = 0; lane < n; lane++) out[(j + lane) * stride] += value[lane];
        });
      if (p.accumulate)
        return each_row([](T* out, int64_t j, int n, Vec value) { store(out + j, value + load(out + j, n), n); });
    }
    each_row([](T* out, int64_t j, int n, Vec value) { store(out + j, value, n); });
  }

  const Product& product_;
  Range rows_, cols_{};
  float *sums_, *a_, *b_;
  int64_t copied_depth_ = -1;
};

struct Grid {
  int64_t row_blocks, col_blocks;
  int64_t tasks() const { return row_blocks * col_blocks; }
};

// The fewest blocks that fit the caches, then more until the threads get equal shares.
Grid grid_for(const Product& product, int64_t threads) {
  const int64_t rows = product.out.rows(), cols = product.out.cols();
  const Limits limits = limits_of(product.terms[0]);
  Grid grid{ceil_div(rows, limits.rows), ceil_div(cols, limits.cols)};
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
    // Neighbouring tasks have the same columns, so threads share the weights that they bring into the cache.
    const Range rows = share(out.rows(), 1, grids[i].row_blocks, index % grids[i].row_blocks);
    const Range cols = share(out.cols(), kPanelCols, grids[i].col_blocks, index / grids[i].row_blocks);
    Task(products[i], rows, memory).run(cols);
  });
}

}  // namespace rl
