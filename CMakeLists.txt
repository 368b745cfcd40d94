# Builds one family of libraries. `src/engine/device/build.ts` runs this.
cmake_minimum_required(VERSION 3.18)
project(rl_train CXX)

set(RL_FAMILY cpu CACHE STRING "cpu, cuda, cuda-emulated, mpi or nccl")
option(RL_STRICT "Make warnings errors" OFF)
option(RL_PREBUILT "Build for the package, which is installed on other machines" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(Threads REQUIRED)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
if(RL_STRICT)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>")
endif()

include_directories(native)
include_directories(SYSTEM ${RL_NODE_INCLUDES})

set(RL_NAPI_DEFINITIONS NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_ADDON_API_CPP_EXCEPTIONS_ALL
  NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
add_library(addon OBJECT native/addon/checks.cpp native/addon/device.cpp)
target_compile_definitions(addon PRIVATE ${RL_NAPI_DEFINITIONS})
target_compile_options(addon PRIVATE -O1)

# Node has loaded the system's C++ runtime, which may be older than the compiler's, as under conda. So each library
# carries its own, and binds to no other. A compiler that has no static runtime, such as Fedora's, is the system's own.
include(CheckLinkerFlag)
set(RL_OWN_RUNTIME -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)
check_linker_flag(CXX "${RL_OWN_RUNTIME}" RL_HAS_STATIC_RUNTIME)

function(rl_add_node_library name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX ".node" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
  if(APPLE)
    target_link_options(${name} PRIVATE -undefined dynamic_lookup)
  elseif(RL_HAS_STATIC_RUNTIME AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize") # A sanitizer hooks the shared runtime.
    target_link_options(${name} PRIVATE ${RL_OWN_RUNTIME})
  endif()
  # A symbol that the system lacks then refuses the load, and does not end a job at its first call.
  if(RL_PREBUILT AND NOT APPLE)
    target_link_options(${name} PRIVATE LINKER:-z,now)
  endif()
endfunction()

# Each back end is a library of its own, so code for one instruction set can never be linked into another's path.
function(rl_add_backend name)
  rl_add_node_library(${name} $<TARGET_OBJECTS:addon> ${ARGN})
  target_link_libraries(${name} PRIVATE Threads::Threads)
endfunction()

if(RL_FAMILY STREQUAL "cpu")
  add_subdirectory(native/cpu)
elseif(RL_FAMILY STREQUAL "cuda")
  enable_language(CUDA)
  add_subdirectory(native/cuda)
elseif(RL_FAMILY MATCHES "^(mpi|nccl)$")
  add_subdirectory(native/ranks)
else()
  add_subdirectory(test/engine/emulator)
endif()
