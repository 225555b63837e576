// A GPU made of the CPU. Each allocation has exactly its size and starts as garbage, so that
// AddressSanitizer and the comparisons see what a kernel should not touch. Work runs at once.
#include <cstring>

#include "cuda/runtime.h"
#include "tests/emulation/grid.h"

namespace ortboost::cuda {

bool IsBuilt() { return true; }
void RequireEveryGpuSupported() {}
int CurrentDevice() { return 0; }
std::string DeviceName() { return "emulated on the CPU"; }
// So few that small tensors already take the kernels that are meant for large ones.
unsigned MultiprocessorCount() { return 1; }

Resource AllocateOnDevice(size_t bytes) {
  return {std::memset(operator new(bytes), kGarbage, bytes),
          [](void* held) { operator delete(held); }};
}

Resource AllocatePinned(size_t bytes) { return AllocateOnDevice(bytes); }
Resource CreateStream() { return AllocateOnDevice(1); }

void Copy(void* to, const void* from, size_t bytes, void*) {
  if (bytes != 0) std::memcpy(to, from, bytes);
}

void Wait(void*) {}

void Emulate(const EmulatedKernel& kernel, void*) { RunGrid(kernel); }

DeviceScope::DeviceScope(int device) : previous_(device) {}
DeviceScope::~DeviceScope() = default;  // NOLINT(performance-trivially-destructible)

}  // namespace ortboost::cuda
