# One set of kernel sources, compiled once for each instruction set.
file(GLOB sources *.cpp)

function(rl_add_cpu_backend name label)
  rl_add_backend(cpu-${name} ${sources})
  # Parsing the headers takes longer than compiling most of the files.
  set_target_properties(cpu-${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
  target_compile_definitions(cpu-${name} PRIVATE RL_KERNELS="${label}")
  # Only the kernels decide where a multiply-add is fused, so a value never depends on which loop computed it.
  target_compile_options(cpu-${name} PRIVATE -O2 -ffp-contract=off -fno-math-errno -fno-strict-aliasing ${ARGN})
  # A thread's whole stack is 512 KiB on macOS.
  target_compile_options(cpu-${name} PRIVATE -Wframe-larger-than=131072)
  # With a sanitizer's checks in every unrolled loop, optimising takes minutes.
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_compile_options(cpu-${name} PRIVATE -Og)
  endif()
endfunction()

rl_add_node_library(cpu-probe ../addon/probe.cpp)
target_link_libraries(cpu-probe PRIVATE ${CMAKE_DL_LIBS})
rl_add_cpu_backend(portable "portable")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  rl_add_cpu_backend(avx2 "AVX2" -mavx2 -mfma)
  rl_add_cpu_backend(avx512 "AVX-512 BF16" -mavx2 -mfma -mavx512f -mavx512bw -mavx512vl -mavx512dq -mavx512bf16)
endif()
# For tests on any processor: the AVX-512 tile sizes and layouts, with its few instructions spelled out.
rl_add_cpu_backend(avx512-emulated "emulated AVX-512 BF16" -DRL_EMULATE_AVX512 -Wno-psabi -O1)
