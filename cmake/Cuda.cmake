# Decides how the .cu files are compiled, and sets cuda_mode. ON gives them to nvcc, OFF leaves them
# out, and EMULATED compiles them as plain C++ for the tests: see cpp/cuda/launch.h.

set(ORTBOOST_CUDA "$ENV{ORTBOOST_CUDA}" CACHE STRING
    "ON, OFF, or EMULATED for tests. Empty: ON if nvcc is found")

set(cuda_mode "${ORTBOOST_CUDA}")
if(cuda_mode STREQUAL "")
  set(cuda_mode OFF)
  if(CMAKE_BUILD_TYPE STREQUAL "Sanitized")
    set(cuda_mode EMULATED)
  elseif(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_BUILD_TYPE STREQUAL "Fuzzing")
    find_package(CUDAToolkit 12.4 QUIET)
    if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
      set(cuda_mode ON)
    endif()
  endif()
elseif(NOT cuda_mode MATCHES "^(ON|OFF|EMULATED)$")
  message(FATAL_ERROR "ORTBOOST_CUDA must be ON, OFF or EMULATED, not '${cuda_mode}'")
endif()
message(STATUS "CUDA kernels: ${cuda_mode}")

if(cuda_mode STREQUAL "ON")
  find_package(CUDAToolkit 12.4 REQUIRED)
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
  endif()
  if(NOT CMAKE_CUDA_COMPILER_LAUNCHER)
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  endif()
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Debian 12's does not know nvcc's flag for C++20.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  # No kernel uses more than sm_80 has, so one PTX serves it and every later card. Keep
  # cpp/cuda/support.cc in step with these targets.
  string(APPEND CMAKE_CUDA_FLAGS
    " -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_80,code=sm_80"
    " -gencode=arch=compute_80,code=sm_90 -gencode=arch=compute_80,code=compute_80"
    " --fmad=false --expt-relaxed-constexpr"
    " --jump-table-density=30"  # The interpreter's switches become tables of jumps.
    " -Werror=cross-execution-space-call -Xcompiler=-Wall,-Wextra")
endif()

# Adds sources that only a build with CUDA, real or emulated, compiles.
function(ortboost_cuda_source)
  if(cuda_mode STREQUAL "OFF")
    return()
  endif()
  target_sources(ortboost_kernels PRIVATE ${ARGN})
  if(cuda_mode STREQUAL "EMULATED")
    # The kernels read the same bytes as elements and as packs of them.
    set_source_files_properties(${ARGN} TARGET_DIRECTORY ortboost_kernels
      PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -fno-strict-aliasing)
  endif()
endfunction()
