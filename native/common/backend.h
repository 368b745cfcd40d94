// What a back end gives the addon. Each back end is linked with the addon into a library of its own.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops.h"

namespace rl {

// A program at fixed row counts. The addon keeps the most recently used ones, so a back end may cache plans here.
class Executable {
 public:
  virtual ~Executable() = default;
  // Returns when the work is done. An Error's message starts with the op's name and a colon.
  // Unless `seconds` is null, each op's time is added to its entry there.
  virtual void run(int repeat, double* seconds) = 0;
};

// Ways to save time that change no result. The bits are in the order of `SHORTCUTS` in src/engine/device/device.ts.
enum Shortcut { kEarlyStarts = 1, kGraphs = 2, kJoinedKernels = 4 };

// `allocate` is called on the JavaScript thread, possibly during a run. After construction, every other call, and
// every destructor, is on the device's own thread.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string description() const = 0;
  // What tells a card, its driver and its libraries from others.
  virtual std::string identity() const { return description(); }
  // Executables that are prepared from here on do without these shortcuts, and take the others.
  virtual void turn_off(int) {}
  // -1 where the device's memory is the host's.
  virtual int64_t free_bytes() const = 0;
  // Zeros, aligned to 256 bytes. `bytes` is above 0.
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* data, size_t bytes) noexcept = 0;
  // The buffer's content is no longer needed, so its memory may go back to the system until it is next written.
  virtual void discard(void*, size_t) noexcept {}
  virtual void write(void* to, const void* from, size_t bytes) = 0;
  virtual void read(void* to, const void* from, size_t bytes) = 0;
  // How many of a program's executables are worth their memory.
  virtual size_t kept_executables() const = 0;
  // Row counts may be 0.
  virtual std::unique_ptr<Executable> prepare(std::vector<Op> ops) = 0;
};

struct BackendOptions {
  int threads;  // on the CPU
  int ordinal;  // which GPU
};

// Throws an Error with the reason if the device cannot be used.
std::unique_ptr<Backend> open_backend(const BackendOptions& options);

}  // namespace rl
