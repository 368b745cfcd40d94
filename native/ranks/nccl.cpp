// Sums between GPUs, for `src/engine/ranks/sums.ts`. NCCL is loaded at run time, from wherever TypeScript found it.
#include <dlfcn.h>
#include <napi.h>
#include <nccl.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <functional>
#include <mutex>
#include <thread>

#include "cuda/runtime.h"

namespace rl {
namespace {

void* library = nullptr;

template <class Function> Function* symbol(const char* name) {
  require(library, "NCCL is not loaded");
  void* found = dlsym(library, name);
  if (!found) throw Error(std::string("this NCCL has no ") + name + ", and 2.14 or newer is needed");
  return reinterpret_cast<Function*>(found);
}
#define RL_NCCL(name) symbol<decltype(name)>(#name)

void check(ncclResult_t status) {
  if (status == ncclSuccess) return;
  throw Error(std::string("NCCL: ") + RL_NCCL(ncclGetErrorString)(status) + ". " + RL_NCCL(ncclGetLastError)(nullptr));
}

// Runs `work` on one of Node's pool threads.
class Task final : public Napi::AsyncWorker {
 public:
  static Napi::Promise start(Napi::Env env, std::function<void()> work) {
    Task* task = new Task(env, std::move(work));
    const Napi::Promise promise = task->deferred_.Promise();
    task->Queue();
    return promise;
  }

 private:
  Task(Napi::Env env, std::function<void()> work) : AsyncWorker(env), deferred_(env), work_(std::move(work)) {}
  void Execute() override { work_(); }
  void OnOK() override { deferred_.Resolve(Env().Undefined()); }
  void OnError(const Napi::Error& error) override { deferred_.Reject(error.Value()); }

  const Napi::Promise::Deferred deferred_;
  const std::function<void()> work_;
};

class Communicator {
 public:
  explicit Communicator(int ordinal) : ordinal_(ordinal) {}

  void join(ncclUniqueId id, int rank, int size) {
    const auto lock = take();
    cudaStream_t stream;
    gpu::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cannot create a CUDA stream");
    stream_.reset(stream);
    ncclComm_t joined;
    check(RL_NCCL(ncclCommInitRank)(&joined, size, id, rank));
    comm_ = joined;
  }

  // In place. It polls, because a synchronisation would never return if another rank had died.
  void sum(void* values, size_t count) {
    const auto lock = take();
    require(comm_ && !is_closing_, "NCCL: the communicator is closed");
    check(RL_NCCL(ncclAllReduce)(values, values, count, ncclFloat32, ncclSum, comm_, stream_.get()));
    cudaError_t state;
    while ((state = cudaStreamQuery(stream_.get())) == cudaErrorNotReady) {
      require(!is_closing_, "NCCL: the sum was given up");
      ncclResult_t status = ncclSuccess;
      check(RL_NCCL(ncclCommGetAsyncError)(comm_, &status));
      if (status != ncclInProgress) check(status);
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
    gpu::check(state, "NCCL's sum");
  }

  // An abort also ends a kernel that still waits for other ranks, and does not wait for them itself.
  void close() {
    is_closing_ = true;
    const auto lock = take();
    if (comm_) RL_NCCL(ncclCommAbort)(comm_);
    comm_ = nullptr;
    stream_.reset();
  }

 private:
  // The current GPU is a property of the calling thread.
  std::unique_lock<std::mutex> take() {
    std::unique_lock lock(mutex_);
    gpu::check(cudaSetDevice(ordinal_), "cannot select the GPU");
    return lock;
  }

  const int ordinal_;
  std::mutex mutex_;
  std::atomic<bool> is_closing_{false};
  gpu::Stream stream_;
  ncclComm_t comm_ = nullptr;
};

// Takes the library's path, and returns its version as NCCL writes it.
Napi::Value load(const Napi::CallbackInfo& info) {
  if (!library) library = dlopen(info[0].As<Napi::String>().Utf8Value().c_str(), RTLD_NOW);
  if (!library) throw Error(dlerror());
  int version = 0;
  check(RL_NCCL(ncclGetVersion)(&version));
  return Napi::Number::New(info.Env(), version);
}

Napi::Value unique_id(const Napi::CallbackInfo& info) {
  ncclUniqueId id;
  check(RL_NCCL(ncclGetUniqueId)(&id));
  return Napi::Buffer<char>::Copy(info.Env(), id.internal, sizeof id.internal);
}

// Takes the GPU's ordinal.
Napi::Value communicator(const Napi::CallbackInfo& info) {
  const auto self = std::make_shared<Communicator>(info[0].As<Napi::Number>().Int32Value());
  Napi::Object handle = Napi::Object::New(info.Env());
  const auto method = [&](const char* name, auto call) { handle.Set(name, Napi::Function::New(info.Env(), call)); };
  // Takes rank 0's id, this rank, and the number of ranks.
  method("join", [self](const Napi::CallbackInfo& info) {
    ncclUniqueId id;
    const Napi::Uint8Array bytes = info[0].As<Napi::Uint8Array>();
    require(bytes.ByteLength() == sizeof id, "NCCL's id has the wrong size");
    std::memcpy(&id, bytes.Data(), sizeof id);
    const int rank = info[1].As<Napi::Number>(), size = info[2].As<Napi::Number>();
    return Task::start(info.Env(), [self, id, rank, size] { self->join(id, rank, size); });
  });
  // Takes a device's `address` of fp32 values, and their count.
  method("sum", [self](const Napi::CallbackInfo& info) {
    void* values = info[0].As<Napi::External<void>>().Data();
    const size_t count = size_t(info[1].As<Napi::Number>().Int64Value());
    return Task::start(info.Env(), [self, values, count] { self->sum(values, count); });
  });
  method("close",
         [self](const Napi::CallbackInfo& info) { return Task::start(info.Env(), [self] { self->close(); }); });
  return handle;
}

Napi::Object init(Napi::Env env, Napi::Object exports) {
  exports.Set("load", Napi::Function::New(env, load));
  exports.Set("uniqueId", Napi::Function::New(env, unique_id));
  exports.Set("communicator", Napi::Function::New(env, communicator));
  return exports;
}

}  // namespace

NODE_API_MODULE(rl_train_nccl, init)

}  // namespace rl
