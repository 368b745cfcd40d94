// Reads the fields of one op, and says which one is wrong.
#pragma once

#include <initializer_list>

#include "spec.h"

namespace rl {

constexpr int64_t kAny = -1;

// What an op asks of a tensor.
struct Want {
  Want(DType type, int64_t rows, int64_t cols) : type(type), other_type(type), rows(rows), cols(cols) {}
  DType type, other_type;
  int64_t rows, cols;
  bool is_packed = false, is_optional = false, is_written = false;
  bool takes_plain = true, takes_quantised = false;
  const void* alias = nullptr;

  Want& or_type(DType value) { return other_type = value, *this; }
  Want& packed() { return is_packed = true, *this; }
  Want& or_quantised() { return takes_quantised = true, *this; }
  Want& quantised() { return takes_plain = false, or_quantised(); }
  Want& optional(bool value = true) { return is_optional = value, *this; }
  Want& written(bool value = true) { return is_written = value, *this; }
  // The op may write this tensor in place of `other`.
  Want& may_be(const Tensor& other) { return alias = other.data, *this; }
};

// bf16 or fp32: the first tensor of an op that says which is the activation type.
inline Want any_float(int64_t rows, int64_t cols) { return Want(DType::bf16, rows, cols).or_type(DType::f32); }

class Fields {
 public:
  struct Use {
    const char* key;
    const char *begin, *end;
    bool written;
  };

  Fields(const Spec& spec, const std::vector<int64_t>* extents, const Ranges& written, std::vector<Use>& uses)
      : spec_(spec), extents_(extents), written_(written), uses_(uses) {}

  const std::string& text(const char* key) const { return get<std::string>(key, "a string"); }
  bool has(const char* key) const { return find(key); }
  bool flag(const char* key) const { return get<double>(key, "true or false") != 0; }

  float number(const char* key) const {
    const float value = float(get<double>(key, "a number"));
    if (!is_finite(value)) fail(key, "must be finite");
    return value;
  }

  int64_t integer(const char* key, int64_t least, int64_t most) const {
    const double value = get<double>(key, "a number");
    if (!(value >= double(least) && value <= double(most)) || value != std::floor(value))
      fail(key, "must be an integer from " + std::to_string(least) + " to " + std::to_string(most));
    return int64_t(value);
  }

  std::vector<Fields> objects(const char* key) const {
    std::vector<Fields> result;
    if (find(key))
      for (const Spec& each : get<std::vector<Spec>>(key, "an object"))
        result.emplace_back(each, extents_, written_, uses_);
    return result;
  }

  Tensor tensor(const char* key, const Want& want) const {
    if (want.is_optional && !find(key)) return {};
    Tensor result = sized(key, get<TensorSpec>(key, "a tensor"));
    if (result.type != want.type && result.type != want.other_type) fail(key, "has the wrong dtype");
    if (result.packed != want.is_packed) fail(key, want.is_packed ? "must be packed" : "must not be packed");
    if (!(result.code_bits ? want.takes_quantised : want.takes_plain))
      fail(key, result.code_bits ? "must not be quantised" : "must be quantised");
    if ((want.rows != kAny && result.rows != want.rows) || (want.cols != kAny && result.cols != want.cols))
      fail(key, "is " + shape(result.rows, result.cols) + ", and must be " + shape(want.rows, want.cols));
    claim(key, result, want);
    return result;
  }

 private:
  [[noreturn]] static void fail(const char* key, const std::string& why) { throw Error(key + (" " + why)); }

  static std::string shape(int64_t rows, int64_t cols) {
    const auto size = [](int64_t n) { return n == kAny ? std::string("any") : std::to_string(n); };
    return "[" + size(rows) + ", " + size(cols) + "]";
  }

  const Spec::Value* find(const char* key) const {
    for (size_t i = 0; i < spec_.keys.size(); i++)
      if (spec_.keys[i] == key) return &spec_.values[i];
    return nullptr;
  }

  template <class T> const T& get(const char* key, const char* kind) const {
    const Spec::Value* value = find(key);
    if (!value) fail(key, "is missing");
    if (!std::holds_alternative<T>(*value)) fail(key, std::string("must be ") + kind);
    return std::get<T>(*value);
  }

  Tensor sized(const char* key, const TensorSpec& spec) const {
    Tensor result = spec.tensor;
    const auto rows_of = [&](size_t extent) {
      if (extent >= extents_->size()) fail(key, "needs extent " + std::to_string(extent));
      if ((*extents_)[extent] > result.rows)
        fail(key, "has " + std::to_string(result.rows) + " rows, fewer than its extent");
      return (*extents_)[extent];
    };
    if (extents_ && spec.extent) result.rows = rows_of(*spec.extent);
    if (extents_ && spec.skip) {
      const int64_t skipped = rows_of(*spec.skip), bytes = skipped * result.cols * element_bytes(result.type);
      if (bytes % 16 != 0) fail(key, "must skip a multiple of 16 bytes");
      result.data = static_cast<char*>(result.data) + bytes;
      result.rows -= skipped;
    }
    return result;
  }

  void claim(const char* key, Tensor& tensor, const Want& want) const {
    if (tensor.bytes() == 0) return;
    const char* begin = static_cast<const char*>(tensor.data);
    const Use use{key, begin, begin + tensor.bytes(), want.is_written};
    for (const Use& other : uses_) {
      const bool overlaps = use.begin < other.end && other.begin < use.end;
      const bool in_place = begin == want.alias && begin == other.begin && use.end == other.end;
      if (overlaps && !in_place && (use.written || other.written)) fail(key, std::string("overlaps ") + other.key);
    }
    tensor.pending = written_.overlaps(use.begin, use.end);
    uses_.push_back(use);
  }

  const Spec& spec_;
  const std::vector<int64_t>* extents_;
  const Ranges& written_;
  std::vector<Use>& uses_;
};

}  // namespace rl
