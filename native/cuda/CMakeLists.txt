find_package(CUDAToolkit 12.0 REQUIRED)
include(kernels.cmake)
rl_join_kernels(${CMAKE_CURRENT_BINARY_DIR}/kernels.cu)
file(GLOB host CONFIGURE_DEPENDS *.cpp)
rl_add_backend(cuda ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu ${host})
# The architectures compile side by side.
target_compile_options(cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--threads=0>")

# Machine code for the cards in RL_CARDS, or for every supported generation if the toolkit knows none of them. The
# driver compiles the PTX for any other card.
function(rl_cuda_architectures result)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
  foreach(candidates IN ITEMS "${RL_CARDS}" "80;90;100;120")
    foreach(candidate IN LISTS candidates)
      if(known MATCHES "sm_${candidate}\n")
        list(APPEND chosen ${candidate}-real)
      endif()
    endforeach()
    if(chosen)
      break()
    endif()
  endforeach()
  set(${result} ${chosen} 80-virtual PARENT_SCOPE)
endfunction()

set(architectures $ENV{CUDAARCHS})
if(NOT architectures)
  rl_cuda_architectures(architectures)
endif()
message(STATUS "CUDA architectures: ${architectures}")

# The runtime is linked statically, so the library needs only cuBLASLt and the driver.
set_target_properties(cuda PROPERTIES
  CUDA_ARCHITECTURES "${architectures}"
  CUDA_STANDARD 17
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden)
if(RL_PREBUILT)
  # It names no cuBLASLt, and takes that of CUDA 12 or 13 which `src/engine/device/cublas.ts` has loaded before it.
  target_include_directories(cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
else()
  get_target_property(blas CUDA::cublasLt IMPORTED_LOCATION)
  get_filename_component(blas_folder ${blas} DIRECTORY)
  set_target_properties(cuda PROPERTIES BUILD_RPATH ${blas_folder})
  target_link_libraries(cuda PRIVATE CUDA::cublasLt)
endif()
if(RL_STRICT)
  target_compile_options(cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Wall,-Wextra>")
endif()
