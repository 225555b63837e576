# Windows on x86-64. MinGW's GCC will not do: it misaligns AVX values on the stack.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(zig_target x86_64-windows-gnu)
include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")
list(APPEND runtime_licences "${zig_folder}/lib/libc/mingw/COPYING")
