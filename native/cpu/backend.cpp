// The CPU back end: host memory, and ops run one after another on a thread pool.
#include "common/backend.h"

#include <sys/mman.h>

#include <chrono>

#include "kernels.h"

namespace rl {
namespace {

class CpuExecutable : public Executable {
 public:
  CpuExecutable(Pool& pool, std::vector<Op> ops) : pool_(pool), ops_(std::move(ops)) {}

  void run(int repeat, double* seconds) override {
    using Clock = std::chrono::steady_clock;
    flush_subnormals();
    for (int pass = 0; pass < repeat; pass++) {
      for (size_t i = 0; i < ops_.size(); i++) {
        const Clock::time_point start = seconds ? Clock::now() : Clock::time_point{};
        run_op(i);
        if (seconds) seconds[i] += std::chrono::duration<double>(Clock::now() - start).count();
      }
    }
  }

 private:
  template <class Kind> const Kind* after(size_t index) const {
    while (++index < ops_.size())
      if (const auto* op = std::get_if<Kind>(&ops_[index])) return op;
    return nullptr;
  }

  void run_op(size_t index) {
    const Op& op = ops_[index];
    try {
      if (const auto* linear = std::get_if<Linear>(&op)) return rl::run(pool_, *linear, after<Linear>(index));
      if (const auto* paged = std::get_if<PagedAttention>(&op))
        return rl::run(pool_, *paged, after<PagedAttention>(index));
      std::visit([this](const auto& each) { rl::run(pool_, each); }, op);
    } catch (const std::bad_alloc&) {
      throw Error("out of memory", kOutOfMemory).in(name_of(op));
    } catch (const Error& error) {
      throw error.in(name_of(op));
    } catch (const std::exception& error) {
      throw Error(error.what()).in(name_of(op));
    }
  }

  Pool& pool_;
  std::vector<Op> ops_;
};

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(int threads) : pool_(threads) {}

  std::string description() const override {
    return RL_KERNELS " kernels, " + std::to_string(pool_.threads()) + (pool_.threads() == 1 ? " thread" : " threads");
  }

  int64_t free_bytes() const override { return -1; }

  // Mapped pages are zeros, and take no memory until they are touched.
  void* allocate(size_t bytes) override {
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
      throw Error("allocate: out of memory for " + std::to_string(bytes) + " bytes", kOutOfMemory);
#ifdef MADV_HUGEPAGE
    madvise(data, bytes, MADV_HUGEPAGE);
#endif
    return data;
  }

  void release(void* data, size_t bytes) noexcept override { munmap(data, bytes); }

  void discard(void* data, size_t bytes) noexcept override {
#ifdef __linux__
    madvise(data, bytes, MADV_DONTNEED);
#else
    // Other systems keep the pages after that advice, so new ones are mapped in their place.
    mmap(data, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
#endif
  }

  void write(void* to, const void* from, size_t bytes) override { memcpy(to, from, bytes); }
  void read(void* to, const void* from, size_t bytes) override { memcpy(to, from, bytes); }

  size_t kept_executables() const override { return 1; }

  std::unique_ptr<Executable> prepare(std::vector<Op> ops) override {
    return std::make_unique<CpuExecutable>(pool_, std::move(ops));
  }

 private:
  Pool pool_;
};

}  // namespace

std::unique_ptr<Backend> open_backend(const BackendOptions& options) {
  return std::make_unique<CpuBackend>(options.threads);
}

}  // namespace rl
