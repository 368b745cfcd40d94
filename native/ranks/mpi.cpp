// Messages and sums between ranks, for `src/engine/ranks/world.ts`. One thread makes every MPI call, and none of them
// blocks: a blocking call spins on a core that the kernels need, and never returns if its peer has died.
#include <mpi.h>
#include <napi.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "common/tensor.h"

namespace rl {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Bytes = std::shared_ptr<std::vector<char>>;

// What the listener is told in place of a sender's rank.
constexpr int kSummed = -1, kFailed = -2;
constexpr auto kShortestNap = 50us, kLongestNap = 1000us;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(status, text, &length);
  throw Error(std::string(text, length));
}

bool is_done(MPI_Request& request) {
  int done = 0;
  check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  return done;
}

bool is_ready(const std::future<void>& event, double seconds) {
  return event.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready;
}

class World {
 public:
  int rank = 0, size = 0;
  // How many messages have come from each rank, beats included. JavaScript times the silences, since this thread may
  // itself be stuck in MPI.
  std::vector<std::atomic<unsigned>> heard;

  explicit World(Napi::ThreadSafeFunction listener) : listener_(listener) {
    std::thread([this] { work(); }).detach();
  }

  // Whether every rank has started, or has left. Each waits for `seconds` at most.
  bool has_started(double seconds) const { return is_ready(start_, seconds); }
  bool has_ended(double seconds) const { return is_ready(end_, seconds); }

  void send(int to, Bytes bytes) {
    post([this, to, bytes] { start_send(to, bytes); });
  }

  void sum(float* values, int count) {
    post([this, values, count] {
      check(MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &sum_));
    });
  }

  // MPI ends once every rank has called this. What arrives meanwhile is dropped.
  void leave() {
    is_leaving_ = true;
    post([this] { check(MPI_Ibarrier(MPI_COMM_WORLD, &barrier_)); });
  }

  // Has the launcher end every rank.
  void abort(int code) {
    is_leaving_ = true;
    post([code] { MPI_Abort(MPI_COMM_WORLD, code); });
    std::this_thread::sleep_for(3s);
  }

 private:
  struct Transfer {
    int peer;
    Bytes bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void post(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    posted_.notify_one();
  }

  void tell(int from, Bytes bytes) {
    if (is_leaving_) return;
    listener_.NonBlockingCall([from, bytes](Napi::Env env, Napi::Function listener) {
      if (env == nullptr) return;
      listener({Napi::Number::New(env, from), Napi::Buffer<char>::Copy(env, bytes->data(), bytes->size())});
    });
  }

  static Bytes bytes_of(const std::string& text = "") {
    return std::make_shared<std::vector<char>>(text.begin(), text.end());
  }

  void start_send(int to, Bytes bytes) {
    Transfer transfer{to, bytes};
    check(MPI_Isend(bytes->data(), int(bytes->size()), MPI_BYTE, to, 0, MPI_COMM_WORLD, &transfer.request));
    sends_.push_back(transfer);
  }

  // An empty message each second, between rank 0 and each of the others, however busy JavaScript is.
  void beat() {
    if (have_all_left_ || Clock::now() < next_beat_) return;
    next_beat_ = Clock::now() + 1s;
    for (int peer = rank == 0 ? 1 : 0; peer < (rank == 0 ? size : 1); peer++) start_send(peer, bytes_of());
  }

  bool start_receive() {
    int found = 0, count = 0;
    MPI_Message message;
    MPI_Status status;
    // A probe that finds nothing may itself bring a message in.
    for (int i = 0; i < 2 && !found; i++)
      check(MPI_Improbe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &message, &status));
    if (!found) return false;
    check(MPI_Get_count(&status, MPI_BYTE, &count));
    heard[status.MPI_SOURCE]++;
    Transfer transfer{status.MPI_SOURCE, std::make_shared<std::vector<char>>(count)};
    check(MPI_Imrecv(transfer.bytes->data(), count, MPI_BYTE, &message, &transfer.request));
    receives_.push_back(transfer);
    return true;
  }

  // Returns whether anything is under way.
  bool advance() {
    beat();
    while (start_receive()) continue;
    const bool is_busy = !receives_.empty() || !sends_.empty();
    for (; !receives_.empty() && is_done(receives_.front().request); receives_.pop_front()) {
      if (!receives_.front().bytes->empty()) tell(receives_.front().peer, receives_.front().bytes);
    }
    while (!sends_.empty() && is_done(sends_.front().request)) sends_.pop_front();
    if (sum_ != MPI_REQUEST_NULL && is_done(sum_)) tell(kSummed, bytes_of());
    return is_busy;
  }

  void work() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    heard = std::vector<std::atomic<unsigned>>(size);
    started_.set_value();
    for (auto nap = kShortestNap;;) {
      try {
        if (const std::function<void()> task = next_task(nap)) task();
        nap = advance() ? kShortestNap : std::min(2 * nap, kLongestNap);
        if (barrier_ == MPI_REQUEST_NULL || !is_done(barrier_)) continue;
        if (have_all_left_) break;
        // A second barrier follows the last beats, so that none is on its way when MPI ends.
        have_all_left_ = true;
        check(MPI_Ibarrier(MPI_COMM_WORLD, &barrier_));
      } catch (const std::exception& error) {
        tell(kFailed, bytes_of(error.what()));
      }
    }
    MPI_Finalize();
    ended_.set_value();
  }

  std::function<void()> next_task(std::chrono::microseconds nap) {
    // A sum starts only when no rank has anything else to do, and moves only while it is polled.
    const bool is_summing = sum_ != MPI_REQUEST_NULL;
    if (is_summing) std::this_thread::yield();
    std::unique_lock lock(mutex_);
    if (tasks_.empty() && !is_summing) posted_.wait_for(lock, nap);
    if (tasks_.empty()) return nullptr;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  const Napi::ThreadSafeFunction listener_;
  std::promise<void> started_, ended_;
  const std::future<void> start_ = started_.get_future(), end_ = ended_.get_future();
  std::atomic<bool> is_leaving_{false};
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
  // The rest belongs to the thread.
  std::deque<Transfer> sends_, receives_;
  MPI_Request sum_ = MPI_REQUEST_NULL, barrier_ = MPI_REQUEST_NULL;
  bool have_all_left_ = false;
  Clock::time_point next_beat_;
};

// MPI starts once in a process, and its thread may outlast JavaScript, so this is never freed.
World* world = nullptr;

int rank_of(const Napi::Value& value) {
  const int rank = value.As<Napi::Number>();
  require(rank >= 0 && rank < world->size, "there is no such rank");
  return rank;
}

// Takes a listener `(from, bytes)`, and returns this rank's handle on the world, which is of use once it
// `hasStarted`.
Napi::Value start(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  require(!world, "MPI was started already");
  auto listener = Napi::ThreadSafeFunction::New(env, info[0].As<Napi::Function>(), "rl-train", 0, 1);
  listener.Unref(env);
  world = new World(listener);

  Napi::Object handle = Napi::Object::New(env);
  const auto method = [&](const char* name, auto call) { handle.Set(name, Napi::Function::New(env, call)); };
  method("hasStarted", [](const Napi::CallbackInfo& info) {
    return Napi::Boolean::New(info.Env(), world->has_started(info[0].As<Napi::Number>()));
  });
  method("hasEnded", [](const Napi::CallbackInfo& info) {
    return Napi::Boolean::New(info.Env(), world->has_ended(info[0].As<Napi::Number>()));
  });
  method("rank", [](const Napi::CallbackInfo& info) { return Napi::Number::New(info.Env(), world->rank); });
  method("size", [](const Napi::CallbackInfo& info) { return Napi::Number::New(info.Env(), world->size); });
  method("send", [](const Napi::CallbackInfo& info) {
    const Napi::Uint8Array data = info[1].As<Napi::Uint8Array>();
    require(data.ByteLength() <= INT_MAX, "a message between ranks is over 2 GiB");
    world->send(rank_of(info[0]), std::make_shared<std::vector<char>>(data.Data(), data.Data() + data.ByteLength()));
  });
  // In place, and one at a time. The caller keeps the array alive until the listener hears of the sum.
  method("sum", [](const Napi::CallbackInfo& info) {
    Napi::Float32Array values = info[0].As<Napi::Float32Array>();
    require(values.ElementLength() <= INT_MAX, "a sum between ranks has too many values");
    world->sum(values.Data(), int(values.ElementLength()));
  });
  method("heard",
         [](const Napi::CallbackInfo& info) { return Napi::Number::New(info.Env(), world->heard[rank_of(info[0])]); });
  method("leave", [](const Napi::CallbackInfo&) { world->leave(); });
  method("abort", [](const Napi::CallbackInfo& info) { world->abort(info[0].As<Napi::Number>()); });
  return handle;
}

Napi::Object init(Napi::Env env, Napi::Object exports) {
  exports.Set("start", Napi::Function::New(env, start));
  return exports;
}

}  // namespace

NODE_API_MODULE(rl_train_mpi, init)

}  // namespace rl
