// Persistent threads that share out numbered tasks. A result never depends on which thread ran a task.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/maths.h"

namespace rl {

// Uninitialised working memory that grows to the largest request. `get` invalidates what it returned before.
class Scratch {
 public:
  float* get(int64_t floats) {
    if (floats > size_) {
      lines_.reset(new Line[ceil_div(floats, 16)]);
      size_ = floats;
    }
    return reinterpret_cast<float*>(lines_.get());
  }

 private:
  struct alignas(64) Line {
    float values[16];
  };
  std::unique_ptr<Line[]> lines_;
  int64_t size_ = 0;
};

// Spends a moment waiting for another thread, and gives up the core once `spins` shows that the wait is long.
void relax(int spins);

// Makes this thread treat subnormal numbers as zeros: some processors take a hundred times longer over them.
void flush_subnormals();

class Pool {
 public:
  explicit Pool(int threads);
  ~Pool();

  int threads() const { return int(scratch_.size()); }

  // Runs `task(index, memory)` for each index below `count`, starting them in order. `memory` is `floats` of the
  // thread's own. The calling thread works too. Rethrows a task's exception once all have ended.
  template <class Task> void run(int64_t count, int64_t floats, const Task& task) {
    for (Scratch& scratch : scratch_) scratch.get(floats);
    dispatch(count, &task, [](const void* context, int64_t index, float* memory) {
      (*static_cast<const Task*>(context))(index, memory);
    });
  }

  // Runs `task(row)` for each row of a matrix, in pieces that are large enough to be worth handing over.
  template <class Task> void for_rows(int64_t rows, int64_t cols, const Task& task) {
    const int64_t piece = ceil_div(int64_t{8192}, cols);
    run(ceil_div(rows, piece), 0, [&](int64_t index, float*) {
      for (int64_t row = index * piece; row < std::min(rows, (index + 1) * piece); row++) task(row);
    });
  }

  // For values that one op passes between its parallel parts.
  Scratch shared;

 private:
  using Call = void (*)(const void*, int64_t, float*);

  void dispatch(int64_t count, const void* context, Call call);
  bool take_task(int thread);
  void serve(int thread);
  void stop();

  std::vector<Scratch> scratch_;
  std::vector<std::thread> workers_;
  const void* context_ = nullptr;
  Call call_ = nullptr;
  int64_t count_ = 0;
  alignas(64) std::atomic<int64_t> unstarted_{0};
  alignas(64) std::atomic<int64_t> finished_{0};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr failure_;
  bool stopping_ = false;
};

}  // namespace rl
