// A GPU made of the CPU. Each allocation has exactly its size and starts as garbage, so that
// AddressSanitizer and the comparisons see what a kernel should not touch. Work runs at once.
#include <cstring>

#include "cuda/launch.h"
#include "cuda/runtime.h"

namespace ortboost::cuda {

bool IsBuilt() { return true; }
int CurrentDevice() { return 0; }
std::string DeviceName() { return "emulated on the CPU"; }

Resource AllocateOnDevice(size_t bytes) {
  return {std::memset(operator new(bytes), 0x7B, bytes), [](void* held) { operator delete(held); }};
}

Resource AllocatePinned(size_t bytes) { return AllocateOnDevice(bytes); }
Resource CreateStream() { return AllocateOnDevice(1); }

void Copy(void* to, const void* from, size_t bytes, void*) {
  if (bytes != 0) std::memcpy(to, from, bytes);
}

void Wait(void*) {}

// Blocks run backwards, and their threads forwards and backwards in turn. A thread that relies on
// another one with no barrier between them then gets a wrong value in one of the orders.
void Emulate(const Grid& grid, const std::function<void(const Block&)>& body) {
  thread_local bool backwards = false;
  for (size_t index = grid.blocks; index-- != 0;) {
    const Resource shared = AllocateOnDevice(grid.shared_bytes);
    backwards = !backwards;
    body({index, grid.threads, static_cast<std::byte*>(shared.get()), backwards});
  }
}

DeviceScope::DeviceScope(int device) : previous_(device) {}
DeviceScope::~DeviceScope() = default;  // NOLINT(performance-trivially-destructible)

}  // namespace ortboost::cuda
