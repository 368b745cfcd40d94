// A task owns some rows of the output, in a run of panels. A slice of A stays in L2 while each panel of B meets every
// row of it. A panel's sums wait in fp32 until every slice and term is in, and are then written out.
#include "matmul.h"

#include <numeric>

#include "kernels.h"
#include "quantised.h"
#include "weights.h"

namespace rl {
namespace {

// What a task keeps of A, and the depth of a panel that has to be rewritten before use.
constexpr int64_t kSliceFloats = 72 * 1024, kPanelDepth = 768;
// The depth of a panel that is read where it lies. It has to fit in L2 beside the next one.
constexpr int64_t kStreamDepth = 128 * 1024 / kPanelCols;
// The most rows in a task, and the most columns whose sums wait for another slice.
constexpr int64_t kMostRows = kPairDot ? 192 : 96, kWaitingCols = kPairDot ? 640 : 768, kDepthUnit = 64;
// Up to this many rows, a product mostly waits for its weights.
constexpr int64_t kFewRows = 8;
// A quantised panel is expanded in pieces that stay in L1.
constexpr int64_t kExpandedDepth = kPairDot ? 192 : 768;
// The depth of all of a product's updates.
constexpr int64_t kUpdateDepth = Lora::kMaxParts * Lora::kMaxRank;
// Added to the stride of A's rows, so that they fall in different cache sets.
constexpr int64_t kSkew = 16;

// Part `index` of `parts` near-equal ones, in whole units.
Range share(int64_t total, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = ceil_div(total, unit), first = units * index / parts * unit;
  return {first, std::min(total, units * (index + 1) / parts * unit) - first};
}

// How a product is cut up. Its rows are cut into blocks, a block into panels, and a panel into pieces of a few rows.
// A task takes a run of pieces, so threads get equal shares of any number of panels.
struct Plan {
  Plan(const Product& product, int64_t threads) {
    const View &a = product.a, &b = product.b;
    const int64_t rows = product.out.rows();
    as_pairs = kPairDot && (a.tensor.type == DType::bf16 || b.tensor.type == DType::bf16);
    if (rows == 0) return;
    // Reading B where it lies costs nothing, so few rows are enough, and that leaves room for all of A's depth.
    const bool reads_in_place = b.tensor.packed ? b.is_transposed : lies_as_steps(b, product.out.cols());
    row_blocks = ceil_div(rows, reads_in_place || a.is_transposed ? kMostRows / 2 : kMostRows);
    const int64_t block_rows = ceil_div(rows, row_blocks);
    const int64_t fits = kSliceFloats * (as_pairs ? 2 : 1) / block_rows / kDepthUnit * kDepthUnit;
    // In a sum over tokens, B's rows are often a power of two apart, and then the caches hold few of them.
    const int64_t deepest = a.is_transposed ? (kPairDot ? 128 : 64) : reads_in_place ? kStreamDepth : kPanelDepth;
    depth = b.rows();
    slices = ceil_div(depth, std::min(fits, deepest));
    panels = ceil_div(product.out.cols(), kPanelCols);
    // With so few rows, reading B takes most of the time, and two tasks that shared a panel would each read it.
    pieces = a.is_transposed || (as_pairs && b.tensor.packed && block_rows <= 2 * kTileRows)
                 ? 1
                 : ceil_div(block_rows, kTileRows);
    const int64_t least = ceil_div(row_blocks * panels, (slices > 1 ? kWaitingCols : 3072) / kPanelCols);
    tasks = std::min(round_up(least, threads), size());
  }

  bool lies_as_steps(const View& b, int64_t cols) const { return !as_pairs && !b.is_transposed && cols % kLanes == 0; }
  int64_t size() const { return row_blocks * panels * pieces; }
  Range slice(int64_t index) const { return share(depth, kDepthUnit, slices, index); }
  Range pieces_of(const Pool& pool, int64_t task) const { return share(size(), 1, tasks, pool.part_for(task, tasks)); }

  bool as_pairs;
  int64_t depth = 0, row_blocks = 0, panels = 0, pieces = 0, slices = 0, tasks = 0;
};

// Where a panel of B lies.
Region panel_of(const View& b, Range depth, Range cols) {
  const Tensor& weight = b.tensor;
  if (!weight.packed) return b.region(depth, cols);
  if (weight.code_bits) return b.is_transposed ? Region{} : blocks_at(weight, depth.first, depth.size, cols.first);
  const int64_t line = kPanelCols * element_bytes(weight.type), stride = line * round_up(weight.cols, 32);
  const char* data = static_cast<const char*>(weight.data);
  if (b.is_transposed) return {data + cols.first / kPanelCols * stride + depth.first * line, 1, depth.size * line};
  return {data + depth.first / kPanelCols * stride + cols.first * line, ceil_div(depth.size, kPanelCols),
          line * kPanelCols, stride};
}

// What a thread reads first of a product's B, or as much of that as is sure to stay in L2.
Region start_of(const Pool& pool, const Product& product, int64_t thread) {
  const Plan plan(product, pool.threads());
  // With one or two rows, the memory is busy already.
  if (thread >= plan.tasks || panels_at_once(product.out.rows()) > 1) return {};
  const int64_t col = plan.pieces_of(pool, thread).first / plan.pieces % plan.panels * kPanelCols;
  const Range cols{col, std::min<int64_t>(kPanelCols, product.out.cols() - col)};
  return panel_of(product.b, {0, std::min<int64_t>(plan.depth, 1536)}, cols);
}

// A run of pieces within one block of rows.
class Task {
  static constexpr int64_t kSumFloats = kMostRows * (kWaitingCols + kPanelCols);
  static constexpr int64_t kAFloats = kSliceFloats + 2 * kSkew * kMostRows;
  static constexpr int64_t kBFloats = (std::max(kPanelDepth, kUpdateDepth) + kLanes + 1) * (kPanelCols + kLanes);
  static constexpr int64_t kUpdateFloats = kMostRows * (kUpdateDepth + Lora::kMaxParts * 2 * kSkew);

 public:
  static constexpr int64_t kFloats = kSumFloats + kAFloats + kBFloats + kUpdateFloats;

  Task(const Product& product, const Plan& plan, Range block, Range pieces, float* memory)
      : product_(product), plan_(plan), sums_(memory), a_(sums_ + kSumFloats), b_(a_ + kAFloats) {
    const int64_t first = pieces.first / plan.pieces, last = (pieces.end() - 1) / plan.pieces;
    cols_ = {first * kPanelCols, std::min((last + 1) * kPanelCols, product.out.cols()) - first * kPanelCols};
    top_ = block.first + block.size * (pieces.first - first * plan.pieces) / plan.pieces;
    bottom_ = block.first + block.size * (pieces.end() - last * plan.pieces) / plan.pieces;
    rows_ = first == last ? Range{top_, bottom_ - top_} : block;
  }

  void run(Region upcoming) {
    Block updates[Lora::kMaxParts];
    float* room = b_ + kBFloats;
    for (size_t i = 0; i < product_.updates.size(); i++)
      updates[i] = left_of(product_.updates[i].a, {0, product_.updates[i].a.cols()}, room);
    const bool has_begun = updates_first() && add_updates(updates, cols_);
    for (int64_t slice = 0; slice < plan_.slices; slice++) {
      const Range depth = plan_.slice(slice);
      const bool is_last = slice == plan_.slices - 1;
      const Block left = left_of(product_.a, depth, room = a_);
      for (Range cols = step_at(cols_.first); cols.size > 0; cols = step_at(cols.end())) {
        Block block = placed(left, cols.first, cols.first);
        block.accumulate = slice > 0 || has_begun || add_updates(updates, cols);
        const bool is_direct = is_last && aim_at_output(block, cols);
        Fetches fetches;
        if (cols.size <= kPanelCols) {
          fetches.ahead = upcoming;
          note_fetches(fetches, slice, depth, cols, is_direct);
          block.fetches = &fetches;
        }
        with_type(product_.b.tensor.type, [&](auto type) { add<decltype(type)>(block, depth, cols); });
        for (int64_t col = cols.first; is_last && !is_direct && col < cols.end(); col += kPanelCols)
          with_type(product_.out.tensor.type, [&](auto type) { write<decltype(type)>(sums_at(col, cols.first), col); });
      }
    }
  }

 private:
  // The panel at `col`, or a few from there that are read side by side.
  Range step_at(int64_t col) const {
    const View& b = product_.b;
    const bool is_stream = b.tensor.packed && b.is_transposed && b.tensor.type == DType::bf16 && !b.tensor.code_bits;
    const int64_t panels = is_stream ? std::min(panels_at_once(rows_.size), (cols_.end() - col) / kPanelCols) : 1;
    return {col, panels > 1 ? panels * kPanelCols : width_at(col)};
  }

  int64_t width_at(int64_t col) const { return std::min<int64_t>(kPanelCols, cols_.end() - col); }

  // The task may have only the last rows of its first panel, and the first rows of its last.
  Range rows_at(int64_t col) const {
    const int64_t first = col == cols_.first ? top_ : rows_.first;
    return {first, (col + kPanelCols >= cols_.end() ? bottom_ : rows_.end()) - first};
  }

  // The columns of an update's B that fall in some columns of the output.
  static Range overlap(const Update& update, Range cols) {
    const int64_t first = std::max<int64_t>(0, cols.first - update.column);
    return {first, std::min(update.b.cols(), cols.end() - update.column) - first};
  }

  bool reads_in_place(const View& a, Range depth) const {
    const int64_t per_word = plan_.as_pairs ? 2 : 1;
    // If the rows of a slice are a large power of two apart, they fall in few of L2's sets, and do not stay there.
    const bool stays = std::gcd(a.tensor.cols, 16384 * per_word) <= 2 * depth.size || cols_.size <= kPanelCols;
    return !a.is_transposed && element_bytes(a.tensor.type) * per_word == 4 && depth.size % kCodeRun == 0 &&
           (a.tensor.cols | a.first_col) % per_word == 0 && stays;
  }

  // A slice of A, as fp32 or as pairs of bf16. If it has to be copied, it takes some `room`, and zeros follow each row.
  Block left_of(const View& a, Range depth, float*& room) const {
    const DType type = plan_.as_pairs ? DType::bf16 : DType::f32;
    const int64_t per_word = plan_.as_pairs ? 2 : 1;
    if (a.is_transposed) {
      const int64_t stride = round_up(rows_.size, kLanes);
      copy_steps(room, stride, a.transposed(), depth, rows_, plan_.as_pairs);
      return {room, 1, stride};
    }
    if (reads_in_place(a, depth))
      return {static_cast<const float*>(a.region(rows_, depth).start), a.tensor.cols / per_word, 1};
    const int64_t stride = round_up(ceil_div(depth.size, per_word), kSkew) + kSkew;
    with_type(a.tensor.type, [&](auto from) {
      with_type(type, [&](auto to) {
        for (int64_t i = 0; i < rows_.size; i++) {
          auto* row = reinterpret_cast<decltype(to)*>(room + i * stride);
          convert(row, a.at<decltype(from)>(rows_.first + i, depth.first), depth.size);
          memset(row + depth.size, 0, kCodeRun * sizeof *row);
        }
      });
    });
    return {std::exchange(room, room + rows_.size * stride), stride, 1};
  }

  // With few rows the time goes on reading, and an update's B is read faster in one go than a panel at a time.
  bool updates_first() const { return rows_.size <= kFewRows; }

  // With one slice and many rows, only the sums from column `oldest` on are kept.
  float* sums_at(int64_t col, int64_t oldest) const {
    return sums_ + (col - (plan_.slices > 1 || updates_first() ? cols_.first : oldest)) * rows_.size;
  }

  // `left` at the panel of `col`.
  RL_INLINE Block placed(const Block& left, int64_t col, int64_t oldest) const {
    const Range rows = rows_at(col);
    const float* a = left.a + (rows.first - rows_.first) * left.a_row;
    return {a,
            left.a_row,
            left.a_step,
            b_,
            kPanelCols * sizeof(float),
            0,
            sums_at(col, oldest),
            kPanelCols,
            false,
            rows.size,
            ceil_div(width_at(col), kLanes)};
  }

  // Starts the sums of some panels, if the product has updates.
  bool add_updates(const Block* lefts, Range cols) const {
    if (product_.updates.empty()) return false;
    for (int64_t col = cols.first; col < cols.end(); col += kPanelCols) {
      bool has_begun = false;
      const auto clear = [&] { std::fill_n(sums_at(col, cols.first), rows_.size * kPanelCols, 0.0f); };
      for (size_t i = 0; i < product_.updates.size(); i++) {
        const Update& update = product_.updates[i];
        const int64_t covered = overlap(update, {col, width_at(col)}).size;
        if (covered <= 0) continue;
        Block block = placed(lefts[i], col, cols.first);
        block.accumulate = covered < width_at(col);
        if (!std::exchange(has_begun, true) && block.accumulate) clear();
        add_plain(block, update.b, {0, update.b.rows()}, col - update.column);
      }
      if (!has_begun) clear();
    }
    return true;
  }

  // What the next block reads, and where this one's results go: a store that misses the cache waits for
  // its line as a load does.
  void note_fetches(Fetches& fetches, int64_t slice, Range depth, Range cols, bool is_direct) const {
    for (Region& region : fetches.soon) region.rows = 0;
    const Range next = step_at(cols.end());
    const bool is_last = slice == plan_.slices - 1;
    if (next.size > 0)
      fetches.ahead = panel_of(product_.b, depth, next);
    else if (!is_last)
      fetches.ahead = panel_of(product_.b, plan_.slice(slice + 1), step_at(cols_.first));
    if (is_last) {
      if (!is_direct && rows_.size > kFewRows) fetches.soon[0] = product_.out.region(rows_at(cols.first), cols);
    } else if (!product_.a.is_transposed && !reads_in_place(product_.a, depth)) {
      const Range rows =
          share(rows_.size, 1, ceil_div(cols_.size, kPanelCols), (cols.first - cols_.first) / kPanelCols);
      fetches.soon[0] = product_.a.region({rows_.first + rows.first, rows.size}, plan_.slice(slice + 1));
    }
    // Another core may have just written A, and the first panel meets its rows a tile at a time.
    if (cols.first == cols_.first && reads_in_place(product_.a, depth)) {
      Region& a = fetches.soon[2] = product_.a.region(rows_, depth);
      a.fetch(int(2 * kTileRows * ceil_div(depth.size * element_bytes(product_.a.tensor.type), 64)));
    }
    for (const Update& update : product_.updates)
      if (slice == 0 && !updates_first() && overlap(update, next).size > 0)
        fetches.soon[1] = update.b.region({0, update.b.rows()}, overlap(update, next));
  }

  // Has the tiles store their results straight to the output, if nothing more is to be done to them. Those stores then
  // drain while the next tile runs.
  bool aim_at_output(Block& block, Range cols) const {
    const Product& p = product_;
    if (!kSendsOutput || p.scale != 1 || p.bias || p.accumulate || cols.size != kPanelCols) return false;
    if (p.b.tensor.code_bits && p.b.is_transposed) return false;
    const Range rows = rows_at(cols.first);
    block.out = {const_cast<void*>(p.out.region(rows, cols).start), p.out.tensor.cols,
                 p.out.tensor.type == DType::bf16};
    return true;
  }

  template <class T> void add(const Block& block, Range depth, Range cols) const {
    const View& b = product_.b;
    if (!b.tensor.packed)
      add_plain(block, b, depth, cols.first);
    else if (b.tensor.code_bits)
      b.is_transposed ? add_quantised(block, b.tensor, depth, cols.first)
                      : add_quantised_transposed(block, b.tensor, depth, cols.first);
    else if (b.is_transposed)
      add_packed<T>(block, b.tensor, depth, cols);
    else
      add_transposed<T>(block, b.tensor, depth, cols.first);
  }

  // A plain B is read where it lies if whole vectors of it line up with the panel. `col` may be negative.
  void add_plain(Block block, const View& b, Range depth, int64_t col) const {
    const int64_t width = std::min(block.vectors * kLanes, b.cols() - col);
    block.vectors = ceil_div(width, kLanes);
    block.steps = ceil_div(depth.size, plan_.as_pairs ? 2 : 1);
    if (col >= 0 && plan_.lies_as_steps(b, width)) {
      block.b = b.region(depth, {col, width}).start;
      block.b_step = b.tensor.cols * element_bytes(b.tensor.type);
      return b.tensor.type == DType::bf16 ? multiply<Form::halves>(block) : multiply<Form::floats>(block);
    }
    // A copy that starts inside a vector also ends inside one, past the panel.
    const int64_t stride = (block.vectors + (col < 0)) * kLanes;
    copy_steps(b_, stride, b, depth, {col, block.vectors * kLanes}, plan_.as_pairs);
    block.b_step = stride * sizeof(float);
    plan_.as_pairs ? multiply<Form::pairs>(block) : multiply<Form::floats>(block);
  }

  template <class T> void add_packed(Block block, const Tensor& weight, Range depth, Range cols) const {
    block.b = packed_at<T>(weight, cols.first, depth.first);
    block.b_panel = kPanelCols * round_up(weight.cols, 32) * sizeof(T);
    block.steps = ceil_div(depth.size, kPerWord<T>);
    if (cols.size > kPanelCols) return multiply_panels(block, cols.size / kPanelCols);
    // Two short tiles wait on memory, which streams faster if both take each few lines while those are in L1.
    if (plan_.as_pairs && block.rows > kTileRows && block.rows < 2 * kTileRows - 1) {
      constexpr int64_t kSteps = 32, kBytes = kSteps * kPanelCols * sizeof(float);
      const auto out = std::exchange(block.out, {});
      Fetches fetches = *block.fetches;
      for (int64_t left = block.steps; left > 0; left -= kSteps) {
        const char* b = static_cast<const char*>(block.b);
        block.steps = std::min(left, kSteps);
        fetches.ahead = {b + 2 * kBytes, 1, kBytes};
        block.fetches = &fetches;
        if (left <= kSteps) block.out = out;
        multiply<kPanelsOf<T>>(block);
        block.advance(b + kBytes, kSteps);
        for (Region& region : fetches.soon) region.rows = 0;
      }
      return;
    }
    multiply<kPanelsOf<T>>(block);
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
    block.steps = ceil_div(depth.size, kPerWord<T>);
    multiply<kPanelsOf<T>>(block);
  }

  // Many rows share a piece of the panel, which is expanded into L1.
  void add_quantised(Block block, const Tensor& weight, Range depth, int64_t col) const {
    if (block.rows <= kMostDirectRows) return multiply_directly(block, weight, col, depth.first, depth.size);
    for (int64_t k = depth.first; k < depth.end(); k += kExpandedDepth) {
      const int64_t size = std::min(kExpandedDepth, depth.end() - k);
      expand_panel(b_, weight, col, k, size);
      block.steps = ceil_div(size, 2);
      multiply<Form::pairs>(block);
      block.advance(b_, kPairDot ? size / 2 : size);
    }
  }

  void add_quantised_transposed(Block block, const Tensor& weight, Range depth, int64_t col) const {
    alignas(64) bf16 square[kPanelCols * kPanelCols];
    for (int64_t n = 0; n < depth.size; n += kLanes) {
      if (n % kPanelCols == 0) expand_panel(square, weight, depth.first + n, col, kPanelCols);
      transpose_strip(square + n % kPanelCols * 2, n, block.vectors);
    }
    block.steps = ceil_div(depth.size, 2);
    multiply<Form::pairs>(block);
  }

  template <class T> void write(const float* sums, int64_t col) const {
    const Product& p = product_;
    const Range rows = rows_at(col);
    const int64_t width = width_at(col), stride = p.out.tensor.cols;
    const float scale = p.scale, *bias = p.bias ? p.bias + col : nullptr;
    if (p.out.is_transposed) {
      alignas(64) float square[kLanes][kLanes];
      for (int64_t j = 0; j < width; j += kLanes) {
        for_lanes(rows.size, [&](int64_t i, int n) {
          transpose_square(square, kLanes, sums + i * kPanelCols + j, kPanelCols);
          T* out = p.out.at<T>(col + j, rows.first + i);
          for (int64_t lane = 0; lane < std::min<int64_t>(kLanes, width - j); lane++, out += stride)
            store(out, load(square[lane]) * scale + load(out, n), n);
        });
      }
      return;
    }
    const bool accumulate = p.accumulate;
    T* out = p.out.at<T>(rows.first, col);
    const auto put = [&](int64_t j, int n) {
      Vec value = load(sums + j) * scale;
      if (bias) value += load(bias + j, n);
      store(out + j, accumulate ? value + load(out + j, n) : value, n);
    };
    for (int64_t i = 0; i < rows.size; i++, sums += kPanelCols, out += stride) {
      if (width < kPanelCols)
        for_lanes(width, put);
      else
        RL_UNROLL for (int j = 0; j < kPanelCols; j += kLanes) put(j, kLanes);
    }
  }

  const Product& product_;
  const Plan& plan_;
  Range rows_, cols_;
  int64_t top_, bottom_;
  float *sums_, *a_, *b_;
};

}  // namespace

void matmul(Pool& pool, const std::vector<Product>& products, const Product* next) {
  if (products.empty()) return;
  std::vector<Plan> plans;
  int64_t tasks = 0;
  for (const Product& product : products) tasks += plans.emplace_back(product, pool.threads()).tasks;
  // The caller has just written these, so another core asks for all their lines at once, and not as it comes to each.
  const auto lines_of = [](const auto* first, size_t count) {
    return Region{first, 1, int64_t(count * sizeof *first) + 63};
  };
  const Region orders[] = {lines_of(products.data(), products.size()), lines_of(plans.data(), plans.size()),
                           lines_of(next, next != nullptr),
                           lines_of(products[0].updates.data(), products[0].updates.size())};
  pool.run(tasks, Task::kFloats,
           [=, &pool, products = products.data(), plans = plans.data()](int64_t index, float* memory) {
             for (Region region : orders) region.fetch(region.lines());
             const bool ends = next && index >= tasks - pool.threads();
             const Region upcoming = ends ? start_of(pool, *next, index % pool.threads()) : Region{};
             size_t i = 0;
             while (index >= plans[i].tasks) index -= plans[i++].tasks;
             const Plan& plan = plans[i];
             const Range own = plan.pieces_of(pool, index);
             const int64_t block_pieces = plan.panels * plan.pieces;
             for (int64_t block = own.first / block_pieces; block * block_pieces < own.end(); block++) {
               const int64_t first = std::max<int64_t>(0, own.first - block * block_pieces);
               const Range pieces{first, std::min(block_pieces, own.end() - block * block_pieces) - first};
               Task(products[i], plan, share(products[i].out.rows(), 1, plan.row_blocks, block), pieces, memory)
                   .run((block + 1) * block_pieces >= own.end() ? upcoming : Region{});
             }
           });
}

}  // namespace rl
