// Says which kernels this processor and operating system can run, before any of them is loaded.
#include <node_api.h>

NAPI_MODULE_INIT() {
  bool avx2 = false, avx512 = false;
#ifdef __x86_64__
  avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  avx512 = avx2 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
#endif
  const auto report = [&](const char* name, bool supported) {
    napi_value value;
    if (napi_get_boolean(env, supported, &value) == napi_ok) napi_set_named_property(env, exports, name, value);
  };
  report("avx2", avx2);
  report("avx512", avx512);
  return exports;
}
