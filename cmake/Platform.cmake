# What the build does differently on each system. The toolchains/ folder chooses the compilers of
# the packages, and cpp/core/platform.cc holds what differs in the C++.

if(MSVC)
  message(FATAL_ERROR "ortboost needs GCC or Clang. On Windows, use cmake/toolchains/win-64.cmake.")
endif()

find_package(Threads REQUIRED)

if(WIN32)
  set(CMAKE_SHARED_LIBRARY_PREFIX "")
  # The compiler's own bfloat16 needs a helper function that the runtime lacks here.
  add_compile_definitions(HWY_SSE2_HAVE_SCALAR_BF16_TYPE=0)
elseif(NOT APPLE)
  # The standard library's templates ignore hidden visibility.
  set(library_link_options
      "LINKER:--no-undefined,--version-script=${PROJECT_SOURCE_DIR}/cpp/ort/exports.map")
endif()

# Zig's linker can neither make a bundle nor read nanobind's file of Python's symbols. So the module
# is a plain library, which Python loads just as well, and its symbols are looked up at that time.
function(ortboost_adapt_module target)
  if(APPLE AND zig)
    set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared PARENT_SCOPE)
    set_property(TARGET ${target} PROPERTY LINK_OPTIONS "LINKER:-undefined,dynamic_lookup,-dead_strip")
  endif()
endfunction()
