# The CUDA back end's own sources, compiled as C++ against the headers in include/. No toolkit is needed.

# include/cuda/ptx.cuh must be found before the real one.
include_directories(BEFORE include)
# Fortified longjmp refuses to change stacks.
add_compile_options(-O1 -fno-strict-aliasing -Wno-unknown-pragmas -U_FORTIFY_SOURCE)

add_library(emulator OBJECT cublas.cpp runtime.cpp threads.cpp warp.cpp)
set_source_files_properties(cublas.cpp threads.cpp warp.cpp PROPERTIES COMPILE_OPTIONS -O3)

include(${PROJECT_SOURCE_DIR}/native/cuda/kernels.cmake)
set(all_kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp)
rl_join_kernels(${all_kernels})
# A misaligned access kills a kernel on a GPU, and must not pass here.
set_source_files_properties(${all_kernels} PROPERTIES
  COMPILE_OPTIONS "-fsanitize=alignment;-fsanitize-undefined-trap-on-error")

file(GLOB host CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/native/cuda/*.cpp)
rl_add_backend(cuda-emulated ${all_kernels} ${host} $<TARGET_OBJECTS:emulator>)

add_executable(mistakes mistakes.cpp $<TARGET_OBJECTS:emulator>)
set_target_properties(mistakes PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
target_link_libraries(mistakes PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(cuda-emulated mistakes)
