// Measures what a CPU can do at most on a number of threads, and prints it as JSON: operations a second in independent
// chains of multiply-adds, and bytes a second in reading a buffer far larger than the caches.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#if defined(__AVX512F__)
constexpr int kLanes = 16, kChains = 24;
#elif defined(__AVX__)
constexpr int kLanes = 8, kChains = 12;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kChains = 24;
#else
constexpr int kLanes = 4, kChains = 12;
#endif
#if defined(__AVX512BF16__)
#include <immintrin.h>
#endif

using Vector = float __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));

// Keep the compiler from knowing the inputs, and from dropping the results.
volatile float source = 0.5f;
thread_local volatile float sink;

// The best rate of several tries, in each of which every thread does `amount` in `work(thread)`.
template <typename Work> double bestRate(int threads, int tries, double amount, Work work) {
  double best = 0;
  for (int i = 0; i < tries; i++) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> pool;
    for (int thread = 0; thread < threads; thread++) pool.emplace_back(work, thread);
    for (auto& thread : pool) thread.join();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, threads * amount / seconds.count());
  }
  return best;
}

// `step(sum, factor)` does `laneOps` operations in each lane.
template <typename Step> double chainRate(int threads, int laneOps, Step step) {
  constexpr long kSteps = 1 << 24;
  return bestRate(threads, 8, double(kSteps) * kChains * kLanes * laneOps, [step](int) {
    const Vector factor = Vector{} + source;
    Vector sums[kChains];
    for (auto& sum : sums) sum = Vector{} + source;
    for (long i = 0; i < kSteps; i++) {
#pragma GCC unroll 24
      for (int chain = 0; chain < kChains; chain++) sums[chain] = step(sums[chain], factor);
    }
    Vector total{};
    for (const auto& sum : sums) total += sum;
    sink = total[0];
  });
}

// Each thread reads its own `share` of the buffer, in `kStreams` places at once: one stream does not fill the bus.
template <int kStreams> double readRate(int threads, const Words* buffer, size_t share) {
  const size_t length = share / kStreams;
  return bestRate(threads, 2, double(length) * kStreams * sizeof(Words), [=](int thread) {
    const Words* own = buffer + thread * share;
    Words total{};
    for (size_t i = 0; i < length; i++) {
      for (int stream = 0; stream < kStreams; stream++) total ^= own[stream * length + i];
    }
    for (int lane = 0; lane < kLanes; lane++) sink = sink + total[lane];
  });
}

int main(int count, char** args) {
  if (count != 3) return std::fputs("Usage: ceilings THREADS CACHE_BYTES\n", stderr), 2;
  const int threads = std::max(1, std::atoi(args[1]));
  const size_t cacheBytes = std::atol(args[2]);
  double flops = chainRate(threads, 2, [](Vector sum, Vector factor) { return sum * factor + factor; });
#if defined(__AVX512BF16__)
  flops = std::max(flops, chainRate(threads, 4, [](Vector sum, Vector factor) {
                     return (Vector)_mm512_dpbf16_ps((__m512)sum, (__m512bh)factor, (__m512bh)factor);
                   }));
#endif

  constexpr size_t kHugePage = 2 << 20;
  const size_t bytes = std::max<size_t>(512, 8 * cacheBytes / kHugePage) * kHugePage;
  auto* buffer = static_cast<Words*>(std::aligned_alloc(kHugePage, bytes));
  if (!buffer) return std::perror("ceilings"), 1;
#if defined(MADV_HUGEPAGE)
  madvise(buffer, bytes, MADV_HUGEPAGE);
#endif
  // A ragged share keeps the streams out of each other's cache sets. Each thread touches its share first, so that the
  // pages are near it.
  const size_t share = bytes / sizeof(Words) / threads - 1001;
  bestRate(threads, 1, 0, [=](int thread) { std::memset(buffer + thread * share, 1, share * sizeof(Words)); });
  const double bandwidth = std::max({readRate<1>(threads, buffer, share), readRate<2>(threads, buffer, share),
                                     readRate<4>(threads, buffer, share), readRate<8>(threads, buffer, share)});
  std::free(buffer);
  std::printf("{\"flops\":%.0f,\"bandwidth\":%.0f}\n", flops, bandwidth);
}
