# The kernels are compiled once, for the operator library, the Python module and the tests.
add_library(ortboost_kernels STATIC
  core/arguments.cc core/broadcast.cc core/dtype.cc core/packed_matrix.cc core/platform.cc
  core/symbolic_shape.cc simd/convert.cc simd/targets.cc)
target_include_directories(ortboost_kernels PUBLIC .)
target_link_libraries(ortboost_kernels PUBLIC ortboost_headers Threads::Threads ${CMAKE_DL_LIBS})
# Contracting a*b+c would make the bits of a result depend on the instruction set.
target_compile_options(ortboost_kernels PUBLIC
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -Wall -Wextra -Wshadow>)

add_subdirectory(cuda)
add_subdirectory(elementwise)
add_subdirectory(layout)
add_subdirectory(scatter)
add_subdirectory(sparse)
add_subdirectory(trees)
add_subdirectory(trees/trainers)
add_subdirectory(ort)
if(SKBUILD)
  add_subdirectory(python)
  if(cuda_mode STREQUAL "ON" AND LINUX)
    add_subdirectory(tests/emulation EXCLUDE_FROM_ALL)
  endif()
elseif(BUILD_TESTING)
  add_subdirectory(fuzz)
  add_subdirectory(tests)
endif()
