cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")

set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Debug, Sanitized or Fuzzing")
set(CMAKE_CXX_FLAGS_SANITIZED_INIT
    "-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS")
set(CMAKE_CXX_FLAGS_FUZZING_INIT "${CMAKE_CXX_FLAGS_SANITIZED_INIT} -fsanitize=fuzzer-no-link")
project(ortboost VERSION ${version} LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

option(BUILD_TESTING "Build the C++ tests" ON)

include(cmake/Headers.cmake)
include(cmake/Cuda.cmake)
# These builds only ever run here, and AVX-512 is half of the time that the kernels take to compile.
if(CMAKE_BUILD_TYPE MATCHES "Sanitized|Fuzzing")
  include(CheckCXXSourceRuns)
  check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx512f\"); }" HAS_AVX512)
  if(NOT HAS_AVX512)
    add_compile_definitions("HWY_BROKEN_TARGETS=HWY_AVX3+HWY_AVX3_DL")
  endif()
endif()
if(SKBUILD)
  include(cmake/Stubs.cmake)
else()
  enable_testing()
endif()
add_subdirectory(cpp)
include(cmake/Install.cmake)
