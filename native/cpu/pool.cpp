#include "pool.h"

#include <utility>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace rl {

// A decode step hands over work every few microseconds, and waking a sleeping thread takes fifty. So an idle thread
// spins, then yields for about a millisecond, and only then sleeps.
constexpr int kSpinsBeforeYield = 500, kSpinsBeforeSleep = 2500;

void relax(int spins) {
  if (spins >= kSpinsBeforeYield) return std::this_thread::yield();
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

void flush_subnormals() {
#ifdef __x86_64__
  _mm_setcsr(_mm_getcsr() | 0x8040);
#endif
}

Pool::Pool(int threads) : scratch_(threads) {
  try {
    for (int thread = 1; thread < threads; thread++) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

Pool::~Pool() { stop(); }

void Pool::stop() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

// The caller waits only for tasks that were taken, so a thread that the system has set aside holds nothing up.
void Pool::dispatch(int64_t count, const void* context, Call call) {
  if (count == 1) return call(context, 0, scratch_[0].get(0));
  context_ = context;
  call_ = call;
  count_ = count;
  finished_ = 0;
  unstarted_ = count;
  if (sleepers_ > 0) {
    std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  while (take_task(0)) continue;
  for (int spins = 0; finished_ < count; spins = std::min(spins + 1, kSpinsBeforeYield)) relax(spins);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

bool Pool::take_task(int thread) {
  int64_t left = unstarted_;
  while (left > 0 && !unstarted_.compare_exchange_weak(left, left - 1)) continue;
  if (left == 0) return false;
  try {
    call_(context_, count_ - left, scratch_[thread].get(0));
  } catch (...) {
    std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
  }
  finished_++;
  return true;
}

void Pool::serve(int thread) {
  flush_subnormals();
  while (true) {
    for (int spins = 0; spins < kSpinsBeforeSleep; spins++) {
      if (take_task(thread))
        spins = 0;
      else
        relax(spins);
    }
    std::unique_lock lock(mutex_);
    sleepers_++;
    wake_.wait(lock, [this] { return stopping_ || unstarted_ > 0; });
    sleepers_--;
    if (stopping_) return;
  }
}

}  // namespace rl
