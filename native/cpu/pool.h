// Persistent threads that share out numbered tasks. A result never depends on which thread ran a task.
#pragma once

#include <algorithm>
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

// Makes this thread treat subnormal numbers as zeros: some processors take a hundred times longer over them. Kernels
// also rely on it, for a sigmoid that is exactly 0 far below zero.
void flush_subnormals();

class Pool {
 public:
  explicit Pool(int threads);
  ~Pool();

  int threads() const { return int(seats_.size()); }

  // Runs `task(index, memory)` for each index below `count`. `memory` is `floats` of the thread's own. Each thread
  // begins with the task of its own number, so that it finds in its caches what it left there, and the other tasks
  // start in order. A task may wait for an earlier one. Rethrows a task's exception once all have ended.
  template <class Task> void run(int64_t count, int64_t floats, const Task& task) {
    if (floats > scratch_floats_) grow_scratch(floats);
    dispatch(count, &task, [](const void* context, int64_t index, float* memory) {
      (*static_cast<const Task*>(context))(index, memory);
    });
  }

  // Which of `count` parts of some work a task should take, so that threads that keep pace each do adjacent parts.
  int64_t part_for(int64_t index, int64_t count) const {
    return count % threads() == 0 ? index % threads() * (count / threads()) + index / threads() : index;
  }

  // As `run`, but each thread takes the same adjacent tasks every time, and only then those that others have left. It
  // calls `begin()` first.
  template <class Begin, class Task>
  void run_steadily(int64_t count, int64_t floats, const Begin& begin, const Task& task) {
    struct alignas(64) Share {
      std::atomic<int64_t> taken{0};
    };
    const int64_t size = std::min<int64_t>(count, threads());
    std::vector<Share> shares(size);
    run(size, floats, [&](int64_t own, float* memory) {
      begin();
      for (int64_t i = 0; i < (count > size ? size : 1); i++) {
        const int64_t share = (own + i) % size, first = count * share / size,
                      length = count * (share + 1) / size - first;
        for (int64_t at; shares[share].taken < length && (at = shares[share].taken++) < length;)
          task(first + at, memory);
      }
    });
  }

  // Runs `task(row)` for each row of a matrix, in pieces that are large enough to be worth handing over, and small
  // enough that a fast core can take over from a slow one.
  template <class Task> void for_rows(int64_t rows, int64_t cols, const Task& task) {
    const int64_t values = rows * cols;
    const int64_t count = std::min({rows, ceil_div(values, 8192), round_up(ceil_div(values, 1 << 18), threads())});
    run(count, 0, [this, rows, count, task](int64_t index, float*) {
      const int64_t part = part_for(index, count), end = rows * (part + 1) / count;
      for (int64_t row = rows * part / count; row < end; row++) task(row);
    });
  }

  // For values that one op passes between its parallel parts.
  Scratch shared;

 private:
  using Call = void (*)(const void*, int64_t, float*);

  // A thread's place in a job. Its state has a cache line to itself, so threads do not queue to start or to finish.
  struct Seat {
    // Twice the number of the last job for which it was taken, and one more once that work is done.
    alignas(64) std::atomic<uint64_t> state{1};
    alignas(64) Scratch scratch;
  };

  void grow_scratch(int64_t floats);
  void dispatch(int64_t count, const void* context, Call call);
  void try_seat(int seat, uint64_t job, int thread);
  void serve(int thread);
  void stop();

  std::vector<Seat> seats_;
  std::vector<std::thread> workers_;
  int64_t scratch_floats_ = 0;
  // The latest job's number, above `kSeatBits` bits that hold how many seats it has.
  alignas(64) std::atomic<uint64_t> notice_{0};
  std::atomic<const void*> context_{nullptr};
  Call call_ = nullptr;
  int64_t count_ = 0;
  alignas(64) std::atomic<int64_t> next_task_{0};
  alignas(64) std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr failure_;
  bool stopping_ = false;
};

}  // namespace rl
