// A checked view of device memory, as kernels see it.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "maths.h"
#include "quantised.h"

namespace rl {

// Bad arguments, or a device's failure. It reaches JavaScript as an exception or a rejected promise.
struct Error : std::runtime_error {
  explicit Error(const std::string& message, const char* code = nullptr) : runtime_error(message), code(code) {}
  Error in(const char* op) const { return Error(op + (": " + std::string(what())), code); }

  // The JavaScript error's `code`, if it has one.
  const char* code;
};

constexpr const char *kOutOfMemory = "OUT_OF_MEMORY", *kNotFinite = "NOT_FINITE";

inline void require(bool condition, const char* message, const char* code = nullptr) {
  if (!condition) throw Error(message, code);
}

enum class DType { f32, bf16, i32 };

inline int64_t element_bytes(DType type) { return type == DType::bf16 ? 2 : 4; }

// Dense and row-major unless packed, aligned to 16 bytes, and with fewer than 2^31 rows and columns.
struct Tensor {
  void* data = nullptr;
  DType type = DType::f32;
  int64_t rows = 0, cols = 0;
  bool packed = false;
  // Whether an earlier op of its program writes to it. If not, a GPU may read it while those ops still run.
  bool pending = false;
  // 8 or 4 for a packed weight that is quantised. Its values are still bf16.
  uint8_t code_bits = 0;

  // False for an optional tensor that was not given.
  RL_SHARED explicit operator bool() const { return data != nullptr; }
  template <class T> RL_SHARED T* row(int64_t index = 0) const { return static_cast<T*>(data) + index * cols; }

  // A packed weight has room for every back end's padding.
  int64_t bytes() const {
    if (code_bits) return round_up(rows, 64) * ceil_div(cols, kBlockValues) * block_bytes(code_bits);
    return element_bytes(type) * (packed ? round_up(rows, 64) * round_up(cols, 32) : rows * cols);
  }
};

}  // namespace rl
