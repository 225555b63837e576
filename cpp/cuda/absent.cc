// The runtime of a build without nvcc.
#include "core/error.h"
#include "cuda/launch.h"
#include "cuda/runtime.h"

namespace ortboost::cuda {
namespace {

[[noreturn]] void Refuse() {
  Fail("no GPU can be used: ortboost was built without CUDA. Build it where nvcc is on PATH");
}

}  // namespace

bool IsBuilt() { return false; }
int CurrentDevice() { Refuse(); }
std::string DeviceName() { Refuse(); }
Resource AllocateOnDevice(size_t) { Refuse(); }
Resource AllocatePinned(size_t) { Refuse(); }
Resource CreateStream() { Refuse(); }
void Copy(void*, const void*, size_t, void*) { Refuse(); }
void Wait(void*) { Refuse(); }
void Emulate(const Grid&, const std::function<void(const Block&)>&) { Refuse(); }
DeviceScope::DeviceScope(int device) : previous_(device) { Refuse(); }
DeviceScope::~DeviceScope() = default;  // NOLINT(performance-trivially-destructible)

}  // namespace ortboost::cuda
