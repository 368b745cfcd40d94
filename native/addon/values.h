// Copies JavaScript values into plain C++ ones, checking each against the buffers that exist.
#pragma once

#include <napi.h>

#include <algorithm>
#include <unordered_map>

#include "spec.h"

namespace rl {

using Buffers = std::unordered_map<int64_t, std::shared_ptr<Buffer>>;

constexpr int64_t kMaxCount = INT32_MAX - 1024;  // leaves room to round up
constexpr int64_t kMaxBytes = int64_t{1} << 48;

inline int64_t integer_of(const Napi::Value& value, const std::string& what, int64_t least, int64_t most) {
  const double number = value.IsNumber() ? value.As<Napi::Number>().DoubleValue() : NAN;
  if (!(number >= double(least) && number <= double(most)) || number != std::floor(number))
    throw Error(what + " must be an integer from " + std::to_string(least) + " to " + std::to_string(most));
  return int64_t(number);
}

struct Region {
  std::shared_ptr<Buffer> buffer;
  int64_t offset;
  char* data() const { return static_cast<char*>(buffer->data) + offset; }
};

// The `bytes` bytes at `{buffer, offset}`.
inline Region region_of(const Napi::Value& value, int64_t bytes, const Buffers& buffers, const std::string& what) {
  if (!value.IsObject()) throw Error(what + " must be a tensor");
  const Napi::Object object = value.As<Napi::Object>();
  const auto found = buffers.find(integer_of(object.Get("buffer"), what + "'s buffer", 0, kMaxBytes));
  if (found == buffers.end()) throw Error(what + " is in a buffer that was freed, or never allocated");
  const int64_t offset = integer_of(object.Get("offset"), what + "'s offset", 0, kMaxBytes);
  if (offset + bytes > int64_t(found->second->bytes)) throw Error(what + " reaches past the end of its buffer");
  return {found->second, offset};
}

// Reads the ops of one program, and notes the buffers that they use.
class SpecReader {
 public:
  SpecReader(const Buffers& buffers, std::vector<std::shared_ptr<Buffer>>& used) : buffers_(buffers), used_(used) {}

  Spec op(const Napi::Value& value) {
    require(value.IsObject(), "compile: an op must be an object");
    try {
      return object(value, 0);
    } catch (const Error& error) {
      throw Error(value.As<Napi::Object>().Get("op").ToString().Utf8Value() + ": " + error.what());
    }
  }

 private:
  Spec object(const Napi::Value& value, int depth) {
    require(value.IsObject() && depth < 3, "a field has the wrong form");
    const Napi::Object source = value.As<Napi::Object>();
    const Napi::Array keys = source.GetPropertyNames();
    Spec spec;
    for (uint32_t i = 0; i < keys.Length(); i++) {
      const Napi::Value each = source.Get(keys.Get(i));
      if (each.IsUndefined()) continue;
      spec.keys.push_back(keys.Get(i).ToString());
      spec.values.push_back(field(spec.keys.back(), each, depth));
    }
    return spec;
  }

  Spec::Value field(const std::string& key, const Napi::Value& value, int depth) {
    if (value.IsNumber() || value.IsBoolean()) return value.ToNumber().DoubleValue();
    if (value.IsString()) return value.As<Napi::String>().Utf8Value();
    if (value.IsObject() && value.As<Napi::Object>().Has("dtype")) return tensor(key, value.As<Napi::Object>());
    std::vector<Spec> list;
    if (!value.IsArray()) return list.push_back(object(value, depth + 1)), list;
    const Napi::Array array = value.As<Napi::Array>();
    for (uint32_t i = 0; i < array.Length(); i++) list.push_back(object(array.Get(i), depth + 1));
    return list;
  }

  TensorSpec tensor(const std::string& key, const Napi::Object& source) {
    TensorSpec spec;
    Tensor& t = spec.tensor;
    const std::string type = source.Get("dtype").ToString();
    if (type != "f32" && type != "bf16" && type != "i32") throw Error(key + " has an unknown dtype");
    t.type = type == "f32" ? DType::f32 : type == "bf16" ? DType::bf16 : DType::i32;
    t.packed = source.Get("packed").ToBoolean();
    if (const Napi::Value format = source.Get("quantised"); !format.IsUndefined()) {
      const std::string name = format.ToString();
      if (name != "int8" && name != "nf4") throw Error(key + " is quantised in an unknown way");
      if (!t.packed || t.type != DType::bf16) throw Error(key + " is quantised, so it must be packed and bf16");
      t.code_bits = name == "int8" ? 8 : 4;
    }
    t.rows = integer_of(source.Get("rows"), key + "'s rows", t.packed ? 1 : 0, kMaxCount);
    t.cols = integer_of(source.Get("cols"), key + "'s cols", 1, kMaxCount);
    if (t.rows * t.cols > kMaxBytes) throw Error(key + " is too large");
    for (const auto& [name, index] : {std::pair{"extent", &spec.extent}, std::pair{"skip", &spec.skip}}) {
      if (source.Get(name).IsUndefined()) continue;
      if (t.packed) throw Error(key + " is packed, and cannot have an extent");
      *index = size_t(integer_of(source.Get(name), key + "'s " + name, 0, 255));
    }
    const Region region = region_of(source, t.bytes(), buffers_, key);
    if (region.offset % 16 != 0) throw Error(key + "'s offset must be a multiple of 16");
    t.data = region.data();
    if (std::find(used_.begin(), used_.end(), region.buffer) == used_.end()) used_.push_back(region.buffer);
    return spec;
  }

  const Buffers& buffers_;
  std::vector<std::shared_ptr<Buffer>>& used_;
};

}  // namespace rl
