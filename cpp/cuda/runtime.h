// All that the kernels' host code asks of CUDA. runtime.cc forwards it to the CUDA runtime,
// without_cuda.cc refuses it, and tests/emulation does it on the CPU. Failures throw Error.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace ortboost::cuda {

// False if the build found no nvcc. This does not start CUDA.
bool IsBuilt();

// Throws, with the reason, unless the machine has GPUs and all of them can run the kernels, those
// that CUDA_VISIBLE_DEVICES hides included. This does not start CUDA either.
void RequireEveryGpuSupported();

// The calling thread's GPU. Throws, with the reason, if there is none that can run the kernels.
int CurrentDevice();
std::string DeviceName();
unsigned MultiprocessorCount();

using Resource = std::unique_ptr<void, void (*)(void*)>;

Resource AllocateOnDevice(size_t bytes);
Resource AllocatePinned(size_t bytes);
// Releasing it waits for its work.
Resource CreateStream();

// Queues a copy between the host and the device, either way.
void Copy(void* to, const void* from, size_t bytes, void* stream);
void Wait(void* stream);

// Makes a GPU the calling thread's for a while.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();  // NOLINT(performance-trivially-destructible): only without CUDA is it trivial.

 private:
  [[maybe_unused]] int previous_;
};

}  // namespace ortboost::cuda
