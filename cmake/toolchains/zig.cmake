# Clang and libc++ as PyPI's ziglang ships them, with the headers of Windows and macOS. The
# environment variable ZIG names the program, unless it is on the PATH.

find_program(zig NAMES "$ENV{ZIG}" zig REQUIRED)
set(CMAKE_CXX_COMPILER "${zig}" c++ -target ${zig_target})
set(CMAKE_CXX_CREATE_STATIC_LIBRARY
    "<CMAKE_COMMAND> -E rm -f <TARGET>" "\"${zig}\" ar rcs <TARGET> <OBJECTS>")
# Unless it is told otherwise, Zig adds debug information, and checks for undefined behaviour.
set(CMAKE_CXX_FLAGS_INIT "-g0 -fno-sanitize=undefined")

# Parts of these are linked into every binary.
cmake_path(GET zig PARENT_PATH zig_folder)
set(runtime_licences "${zig_folder}/LICENSE" "${zig_folder}/lib/libcxx/LICENSE.TXT")
