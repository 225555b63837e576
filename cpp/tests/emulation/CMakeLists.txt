# The target `emulation`: the library and the Python module with emulated kernels, and the stub
# runtime that they run on. Only the .cu files are compiled again. Since their objects come first
# on the command line, the linker takes none of nvcc's from ortboost_kernels.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/emulation")

add_library(stub_runtime SHARED stub_runtime.cc)
target_include_directories(stub_runtime PRIVATE ../..)
target_link_libraries(stub_runtime PRIVATE CUDA::toolkit)
target_compile_options(stub_runtime PRIVATE -O1 -Wall -Wextra)
# As in NVIDIA's library, the version of every symbol is the library's name.
target_link_options(stub_runtime PRIVATE LINKER:--default-symver)
set_target_properties(stub_runtime PROPERTIES
  OUTPUT_NAME cudart SOVERSION ${CUDAToolkit_VERSION_MAJOR} CXX_VISIBILITY_PRESET default)

get_target_property(kernels ortboost_kernels SOURCES)
list(FILTER kernels INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
add_library(emulated_kernels OBJECT ${kernels})
target_link_libraries(emulated_kernels PRIVATE ortboost_kernels)
target_compile_options(emulated_kernels PRIVATE -O1 -fno-strict-aliasing)

# The module links targets of this package, which only the folder that finds them can see.
find_package(Python REQUIRED COMPONENTS Development.Module NumPy)
foreach(real ortboost _native)
  add_library(emulated_${real} MODULE $<TARGET_OBJECTS:emulated_kernels> $<TARGET_OBJECTS:${real}>)
  get_target_property(libraries ${real} LINK_LIBRARIES)
  target_link_libraries(emulated_${real} PRIVATE stub_runtime ${libraries})
  target_link_options(emulated_${real} PRIVATE $<TARGET_PROPERTY:${real},LINK_OPTIONS>)
  get_target_property(suffix ${real} SUFFIX)
  set_target_properties(emulated_${real} PROPERTIES OUTPUT_NAME ${real} SKIP_BUILD_RPATH ON)
  if(suffix)
    set_target_properties(emulated_${real} PROPERTIES PREFIX "" SUFFIX "${suffix}")
  endif()
endforeach()

# The C++ tests for the bundle. They find libortboost and libcudart by name, so the one program runs
# on a card and on the emulation.
add_executable(bundled_cuda_test ../cuda_test.cc ../main.cc ../stand_in_ort.cc)
target_link_libraries(bundled_cuda_test PRIVATE stub_runtime ortboost ortboost_kernels)
# The linker would otherwise drop libcudart, and take the static runtime that the kernels bring.
target_link_options(bundled_cuda_test PRIVATE LINKER:--no-as-needed)
target_compile_options(bundled_cuda_test PRIVATE -O1)
set_target_properties(bundled_cuda_test PROPERTIES OUTPUT_NAME cuda_test SKIP_BUILD_RPATH ON
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")

add_custom_target(emulation DEPENDS emulated_ortboost emulated__native)
