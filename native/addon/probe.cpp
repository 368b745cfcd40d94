// Says what this machine can run, before any kernels are built or loaded: its instruction sets, its NVIDIA cards and
// its cuBLASLt.
#include <dlfcn.h>
#include <limits.h>
#include <node_api.h>

namespace {

struct Object {
  napi_env env;
  napi_value value;

  void set(const char* name, napi_value field) const { napi_set_named_property(env, value, name, field); }
  void set(const char* name, bool flag) const { set(name, made(napi_get_boolean, flag)); }
  void set(const char* name, int number) const { set(name, made(napi_create_int32, number)); }
  void set(const char* name, const char* text) const {
    set(name, made(napi_create_string_utf8, text, NAPI_AUTO_LENGTH));
  }

  template <class Make, class... Args> napi_value made(Make make, Args... args) const {
    napi_value result = nullptr;
    make(env, args..., &result);
    return result;
  }
};

// `NvidiaDriver` of `src/engine/device/nvidia.ts`, or undefined. The driver's own API needs no toolkit.
napi_value nvidia_driver(napi_env env, napi_callback_info) {
  void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!library) return nullptr;
  int status = 0;
  // The first failure stays in `status`, and skips the later calls.
  const auto call = [&](const char* name, auto... args) {
    if (status == 0) status = reinterpret_cast<int (*)(decltype(args)...)>(dlsym(library, name))(args...);
  };
  constexpr int kMajor = 75, kMinor = 76;  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
  const Object maker{env, nullptr}, driver{env, maker.made(napi_create_object)};
  const napi_value cards = maker.made(napi_create_array);
  int version = 0, count = 0;
  call("cuDriverGetVersion", &version);
  call("cuInit", 0u);
  call("cuDeviceGetCount", &count);
  for (int ordinal = 0; ordinal < count; ordinal++) {
    int device = 0, major = 0, minor = 0;
    char name[256] = "";
    call("cuDeviceGet", &device, ordinal);
    call("cuDeviceGetName", +name, int(sizeof name), device);
    call("cuDeviceGetAttribute", &major, kMajor, device);
    call("cuDeviceGetAttribute", &minor, kMinor, device);
    const Object card{env, maker.made(napi_create_object)};
    card.set("name", name);
    card.set("capability", 10 * major + minor);
    napi_set_element(env, cards, ordinal, card.value);
  }
  driver.set("version", version);
  driver.set("cards", cards);
  if (const int code = status) {
    const char* text = nullptr;
    status = 0;
    call("cuGetErrorString", code, &text);
    driver.set("failure", text ? text : "an unknown error");
  }
  return driver.value;
}

// Takes a path, and whether later libraries are to get its symbols. Returns its version, or throws the loader's error.
napi_value load_cublas(napi_env env, napi_callback_info info) {
  napi_value args[2];
  size_t count = 2;
  char path[PATH_MAX] = "";
  bool is_shared = false;
  napi_get_cb_info(env, info, &count, args, nullptr, nullptr);
  napi_get_value_string_utf8(env, args[0], path, sizeof path, nullptr);
  napi_get_value_bool(env, args[1], &is_shared);
  void* const library = dlopen(path, RTLD_LAZY | (is_shared ? RTLD_GLOBAL : RTLD_LOCAL));
  void* const version = library ? dlsym(library, "cublasLtGetVersion") : nullptr;
  if (version) return Object{env, nullptr}.made(napi_create_int32, int(reinterpret_cast<size_t (*)()>(version)()));
  napi_throw_error(env, nullptr, dlerror());
  return nullptr;
}

}  // namespace

NAPI_MODULE_INIT() {
  bool avx2 = false, avx512 = false;
#ifdef __x86_64__
  avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  avx512 = avx2 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
#endif
  const Object probe{env, exports};
  probe.set("avx2", avx2);
  probe.set("avx512", avx512);
  probe.set("nvidiaDriver", probe.made(napi_create_function, nullptr, 0, nvidia_driver, nullptr));
  probe.set("loadCublas", probe.made(napi_create_function, nullptr, 0, load_cublas, nullptr));
  return exports;
}
