#include "pool.h"

#include <utility>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace rl {

// A decode step hands over work every few microseconds, and waking a sleeping thread takes fifty. Yielding is worse on
// a busy machine, where the core may be gone for milliseconds. So an idle thread spins for longer than the usual wait
// between two ops, then yields for about a millisecond, and only then sleeps.
constexpr int kSpinsBeforeYield = 4000, kSpinsBeforeSleep = 6000;
constexpr int kSeatBits = 16;

void relax(int spins) {
  if (spins >= kSpinsBeforeYield) return std::this_thread::yield();
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

void flush_subnormals() {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
  uint64_t control;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

Pool::Pool(int threads) : seats_(threads) {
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

void Pool::grow_scratch(int64_t floats) {
  for (Seat& seat : seats_) seat.scratch.get(floats);
  scratch_floats_ = floats;
}

void Pool::dispatch(int64_t count, const void* context, Call call) {
  if (count == 0) return;
  if (count == 1) return call(context, 0, seats_[0].scratch.get(0));
  const int seats = int(std::min<int64_t>(count, threads()));
  const uint64_t job = (notice_ >> kSeatBits) + 1;
  context_.store(context, std::memory_order_relaxed);
  call_ = call;
  count_ = count;
  if (count > seats) next_task_ = seats;
  notice_ = job << kSeatBits | seats;
  if (sleepers_ > 0) {
    std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  // The caller also takes every seat that is still empty, so a thread that the system has set aside holds nothing up.
  for (int seat = 0; seat < seats; seat++) try_seat(seat, job, 0);
  for (int seat = 1; seat < seats; seat++)
    for (int spins = 0; seats_[seat].state == 2 * job; spins = std::min(spins + 1, kSpinsBeforeYield)) relax(spins);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

// A job cannot end while one of its seats is taken, so only then may its fields be relied on.
void Pool::try_seat(int seat, uint64_t job, int thread) {
  std::atomic<uint64_t>& state = seats_[seat].state;
  uint64_t before = state;
  if (before >= 2 * job || !state.compare_exchange_strong(before, 2 * job)) return;
  for (int64_t index = seat; index<count_; index = count_> threads() ? next_task_++ : count_) {
    try {
      call_(context_, index, seats_[thread].scratch.get(0));
    } catch (...) {
      std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }
  state.store(2 * job + 1, std::memory_order_release);
}

void Pool::serve(int thread) {
  flush_subnormals();
  uint64_t seen = 0;
  while (true) {
    for (int spins = 0; spins < kSpinsBeforeSleep; spins++) {
      if (notice_ == seen) {
        relax(spins);
        continue;
      }
      seen = notice_;
      spins = 0;
      if (thread >= int(seen % (1 << kSeatBits))) continue;
      // A line from a far core takes a quarter of a microsecond, so the task's come while the seat is being taken.
      for (int line = 0; line < 5; line++) __builtin_prefetch(static_cast<const char*>(context_.load()) + 64 * line);
      try_seat(thread, seen >> kSeatBits, thread);
    }
    std::unique_lock lock(mutex_);
    sleepers_++;
    wake_.wait(lock, [&] { return stopping_ || notice_ != seen; });
    sleepers_--;
    if (stopping_) return;
  }
}

}  // namespace rl
