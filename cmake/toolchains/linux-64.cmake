# Linux on x86-64. This is no cross-compilation, so it has the CUDA kernels if nvcc is found.
set(CMAKE_SYSTEM_PROCESSOR x86_64)
include("${CMAKE_CURRENT_LIST_DIR}/manylinux.cmake")
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
