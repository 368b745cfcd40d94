// The CUDA runtime's errors as exceptions, and owners for its handles.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <string>
#include <type_traits>

#include "common/tensor.h"

namespace rl::gpu {

inline void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, or a library would take it for its own.
  throw Error(std::string(what) + ": " + cudaGetErrorString(status),
              status == cudaErrorMemoryAllocation ? kOutOfMemory : nullptr);
}

template <auto destroy> struct Destroyer {
  template <class Handle> void operator()(Handle handle) const { destroy(handle); }
};

template <class Handle, auto destroy> using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Memory = Owned<void*, cudaFree>;

}  // namespace rl::gpu
