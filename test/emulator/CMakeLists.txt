# The CUDA back end's own sources, compiled as C++ against the headers in include/. No toolkit is needed.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/native/cuda/ops/*.cu)
file(GLOB host CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/native/cuda/*.cpp *.cpp)

# One translation unit for all the kernels, which parses the headers once.
list(TRANSFORM kernels REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" includes ${kernels})
set(all_kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp)
file(CONFIGURE OUTPUT ${all_kernels} CONTENT "${includes}")

rl_add_backend(cuda-emulated ${all_kernels} ${host})
target_include_directories(cuda-emulated BEFORE PRIVATE include)
# Fortified longjmp refuses to change stacks.
target_compile_options(cuda-emulated PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas -U_FORTIFY_SOURCE)
set_source_files_properties(warp.cpp cublas.cpp PROPERTIES COMPILE_OPTIONS -O3)
# A misaligned access kills a kernel on a GPU, and must not pass here.
set_source_files_properties(${all_kernels} PROPERTIES
  COMPILE_OPTIONS "-fsanitize=alignment;-fsanitize-undefined-trap-on-error")
