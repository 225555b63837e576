# macOS 14 and later on Arm, from Linux.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_target aarch64-macos.14.0)
include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")
# CMake insists on this tool of Apple's, but has no use for it if no path changes on installing.
set(CMAKE_INSTALL_NAME_TOOL false)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
