// An op as JavaScript described it, copied so that the device's thread can read it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/ops.h"
#include "ranges.h"

namespace rl {

struct Buffer {
  void* data;  // null once freed
  size_t bytes;
};

// A tensor at its full size, known to lie inside its buffer.
struct TensorSpec {
  Tensor tensor;
  std::optional<size_t> extent, skip;
};

struct Spec {
  // A nested object is a list of one. Booleans are 0 or 1.
  using Value = std::variant<double, std::string, TensorSpec, std::vector<Spec>>;
  std::vector<std::string> keys;
  std::vector<Value> values;
};

// Checks an op's shapes, types and overlaps. With no `extents`, tensors have their full size. `written` holds what
// the program's earlier ops write, and this op's share is added to it.
Op checked_op(const Spec& spec, const std::vector<int64_t>* extents, Ranges& written);

}  // namespace rl
