// The `Device` of `src/engine/device/device.ts`: handles live on the JavaScript thread, and work goes to the device's
// thread.
#include "program.h"
#include "values.h"
#include "worker.h"

namespace rl {
namespace {

Napi::Error to_javascript(Napi::Env env, const Error& error) {
  Napi::Error result = Napi::Error::New(env, error.what());
  if (error.code) result.Set("code", error.code);
  return result;
}

// What must outlive the JavaScript object until the device's thread has ended.
struct Resources {
  std::unique_ptr<Backend> backend;
  Buffers buffers;
  std::unordered_map<int64_t, std::shared_ptr<Program>> programs;
  bool closed = false;
  Worker worker;

  void release(int64_t handle) {
    if (auto entry = programs.extract(handle)) {
      worker.post([program = entry.mapped()] { program->recent.clear(); });
    } else if (auto entry = buffers.extract(handle)) {
      worker.post([this, buffer = entry.mapped()] {
        backend->release(buffer->data, buffer->bytes);
        buffer->data = nullptr;
      });
    } else {
      throw Error("free: the handle was freed already, or never existed");
    }
  }

  void close() {
    if (closed) return;
    closed = true;
    while (!programs.empty()) release(programs.begin()->first);
    while (!buffers.empty()) release(buffers.begin()->first);
    worker.post([this] { backend.reset(); });
  }
};

class Device : public Napi::ObjectWrap<Device> {
 public:
  static Napi::Function define(Napi::Env env) {
    return DefineClass(env, "Device",
                       {InstanceMethod<&Device::allocate>("allocate"), InstanceMethod<&Device::write>("write"),
                        InstanceMethod<&Device::read>("read"), InstanceMethod<&Device::compile>("compile"),
                        InstanceMethod<&Device::run>("run"), InstanceMethod<&Device::free>("free"),
                        InstanceMethod<&Device::discard>("discard"), InstanceMethod<&Device::close>("close"),
                        InstanceMethod<&Device::address>("address"), InstanceMethod<&Device::turn_off>("turnOff")});
  }

  // Takes the thread count and the GPU's ordinal.
  explicit Device(const Napi::CallbackInfo& info) : ObjectWrap(info) {
    const Napi::Env env = info.Env();
    std::unique_ptr<Backend> backend = open_backend(
        {int(integer_of(info[0], "threads", 1, 1024)), int(integer_of(info[1], "the GPU's ordinal", 0, 1024))});
    info.This().As<Napi::Object>().Set("description", backend->description());
    info.This().As<Napi::Object>().Set("identity", backend->identity());
    info.This().As<Napi::Object>().Set("freeBytes", double(backend->free_bytes()));
    resources_ = std::make_shared<Resources>();
    resources_->backend = std::move(backend);
    // The finalizer also runs when the event loop or a worker thread ends with the device open.
    results_ = Napi::ThreadSafeFunction::New(env, Napi::Function(), "rl-train", 0, 1, [all = resources_](Napi::Env) {
      all->close();
      all->worker.stop();
    });
    results_.Unref(env);
  }

  ~Device() override {
    if (resources_ && !resources_->closed) results_.Release();
  }

 private:
  using Bytes = std::vector<char>;
  // Runs on the device's thread. What it returns becomes an ArrayBuffer.
  using Work = std::function<std::optional<Bytes>()>;

  Resources& open() const {
    require(!resources_->closed, "the device is closed");
    return *resources_;
  }

  // A promise of the work that `plan` returns. A failure of either rejects it.
  Napi::Value submit(Napi::Env env, const std::function<Work()>& plan, bool last = false) {
    const auto deferred = Napi::Promise::Deferred::New(env);
    Work work;
    try {
      work = plan();
    } catch (const std::exception& error) {
      deferred.Reject(Napi::Error::New(env, error.what()).Value());
      return deferred.Promise();
    }
    if (pending_++ == 0) results_.Ref(env), Ref();
    resources_->worker.post([this, results = results_, deferred, last, work = std::move(work)] {
      auto outcome = std::make_shared<Outcome>();
      try {
        outcome->bytes = work();
      } catch (const Error& error) {
        outcome->error = error;
      } catch (const std::exception& error) {
        outcome->error = Error(error.what());
      }
      results.NonBlockingCall([this, deferred, outcome, last](Napi::Env env, Napi::Function) {
        if (env != nullptr) settle(env, deferred, *outcome, last);
      });
    });
    return deferred.Promise();
  }

  struct Outcome {
    std::optional<Bytes> bytes;
    std::optional<Error> error;
  };

  void settle(Napi::Env env, const Napi::Promise::Deferred& deferred, const Outcome& outcome, bool last) {
    if (--pending_ == 0) results_.Unref(env), Unref();
    if (last) results_.Release();
    if (outcome.error) return deferred.Reject(to_javascript(env, *outcome.error).Value());
    if (!outcome.bytes) return deferred.Resolve(env.Undefined());
    Napi::ArrayBuffer buffer = Napi::ArrayBuffer::New(env, outcome.bytes->size());
    std::copy(outcome.bytes->begin(), outcome.bytes->end(), static_cast<char*>(buffer.Data()));
    deferred.Resolve(buffer);
  }

  Napi::Value allocate(const Napi::CallbackInfo& info) {
    Resources& all = open();
    const size_t bytes = size_t(integer_of(info[0], "allocate: the size", 1, kMaxBytes));
    try {
      all.buffers[next_handle_] = std::make_shared<Buffer>(Buffer{all.backend->allocate(bytes), bytes});
    } catch (const Error& error) {
      throw to_javascript(info.Env(), error);
    }
    return Napi::Number::New(info.Env(), double(next_handle_++));
  }

  // Takes a place and a Uint8Array.
  Napi::Value write(const Napi::CallbackInfo& info) {
    return submit(info.Env(), [&]() -> Work {
      Resources& all = open();
      const Napi::Uint8Array data = info[1].As<Napi::Uint8Array>();
      const Region to = region_of(info[0], int64_t(data.ByteLength()), all.buffers, "write: the data");
      // From a range of another type, the vector would be filled a byte at a time.
      const char* first = reinterpret_cast<const char*>(data.Data());
      auto copy = std::make_shared<Bytes>(first, first + data.ByteLength());
      return [&all, to, copy] {
        if (!copy->empty()) all.backend->write(to.data(), copy->data(), copy->size());
        return std::nullopt;
      };
    });
  }

  Napi::Value read(const Napi::CallbackInfo& info) {
    return submit(info.Env(), [&]() -> Work {
      Resources& all = open();
      const int64_t size = integer_of(info[1], "read: the size", 0, kMaxBytes);
      const Region from = region_of(info[0], size, all.buffers, "read: the data");
      return [&all, from, size] {
        Bytes bytes(size);
        if (size > 0) all.backend->read(bytes.data(), from.data(), bytes.size());
        return bytes;
      };
    });
  }

  Napi::Value address(const Napi::CallbackInfo& info) {
    const int64_t size = integer_of(info[1], "address: the size", 0, kMaxBytes);
    return Napi::External<void>::New(info.Env(), region_of(info[0], size, open().buffers, "address: the data").data());
  }

  Napi::Value compile(const Napi::CallbackInfo& info) {
    Resources& all = open();
    require(info[0].IsArray(), "compile: ops must be a list");
    const Napi::Array ops = info[0].As<Napi::Array>();
    auto program = std::make_shared<Program>();
    SpecReader reader(all.buffers, program->buffers);
    Ranges written;
    for (uint32_t i = 0; i < ops.Length(); i++) {
      Napi::HandleScope scope(info.Env());
      program->ops.push_back(reader.op(ops.Get(i)));
      checked_op(program->ops.back(), nullptr, written);
    }
    all.programs[next_handle_] = program;
    return Napi::Number::New(info.Env(), double(next_handle_++));
  }

  // Takes a program, its extents, the number of repeats, and whether to return each op's seconds.
  Napi::Value run(const Napi::CallbackInfo& info) {
    return submit(info.Env(), [&]() -> Work {
      Resources& all = open();
      const auto found = all.programs.find(integer_of(info[0], "run: the program", 0, kMaxBytes));
      require(found != all.programs.end(), "run: the program was freed, or never compiled");
      require(info[1].IsArray(), "run: extents must be a list");
      const Napi::Array list = info[1].As<Napi::Array>();
      std::vector<int64_t> extents;
      for (uint32_t i = 0; i < list.Length(); i++)
        extents.push_back(integer_of(list.Get(i), "run: an extent", 0, kMaxCount));
      const int repeat = int(integer_of(info[2], "run: repeat", 1, kMaxCount));
      const bool timed = info[3].ToBoolean();
      return [&all, program = found->second, extents, repeat, timed]() -> std::optional<Bytes> {
        std::vector<double> seconds(timed ? program->ops.size() : 0);
        program->run(*all.backend, extents, repeat, timed ? seconds.data() : nullptr);
        if (!timed) return std::nullopt;
        const char* first = reinterpret_cast<const char*>(seconds.data());
        return Bytes(first, first + seconds.size() * sizeof(double));
      };
    });
  }

  void free(const Napi::CallbackInfo& info) { open().release(integer_of(info[0], "free: the handle", 0, kMaxBytes)); }

  void discard(const Napi::CallbackInfo& info) {
    Resources& all = open();
    const auto found = all.buffers.find(integer_of(info[0], "discard: the buffer", 0, kMaxBytes));
    require(found != all.buffers.end(), "discard: the buffer was freed, or never existed");
    all.worker.post([&all, buffer = found->second] { all.backend->discard(buffer->data, buffer->bytes); });
  }

  void turn_off(const Napi::CallbackInfo& info) {
    Resources& all = open();
    const int shortcuts = int(integer_of(info[0], "turnOff: the shortcuts", 0, kMaxCount));
    all.worker.post([&all, shortcuts] { all.backend->turn_off(shortcuts); });
  }

  Napi::Value close(const Napi::CallbackInfo& info) {
    const auto plan = [&]() -> Work {
      open().close();
      return [] { return std::nullopt; };
    };
    return submit(info.Env(), plan, true);
  }

  std::shared_ptr<Resources> resources_;
  Napi::ThreadSafeFunction results_;
  int64_t next_handle_ = 1;
  int64_t pending_ = 0;
};

Napi::Object init(Napi::Env env, Napi::Object exports) {
  exports.Set("Device", Device::define(env));
  return exports;
}

}  // namespace

NODE_API_MODULE(rl_train, init)

}  // namespace rl
