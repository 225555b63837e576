# Cross-compiles for 64-bit Arm with Debian's g++-aarch64-linux-gnu, and runs tests in qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
# That core has NEON and nothing newer, so an instruction beyond the baseline is a failure.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu)
