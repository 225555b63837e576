#include "cuda/runtime.h"

#include "cuda/status.h"
#include "cuda/support.h"

namespace ortboost::cuda {
namespace {

int Attribute(cudaDeviceAttr attribute, int device) {
  int value = 0;
  Check(cudaDeviceGetAttribute(&value, attribute, device), "cannot describe the GPU");
  return value;
}

}  // namespace

bool IsBuilt() { return true; }

int CurrentDevice() {
  int device = 0;
  const cudaError_t status = cudaGetDevice(&device);
  // The runtime reports a missing driver as one that is too old.
  Require(status != cudaErrorInsufficientDriver,
          "no GPU can be used: there is no NVIDIA driver for CUDA ", CUDART_VERSION / 1000);
  Check(status, "no GPU can be used");
  int driver = 0;
  Check(cudaDriverGetVersion(&driver), "no GPU can be used");
  RequireSupport(driver, 10 * Attribute(cudaDevAttrComputeCapabilityMajor, device) +
                             Attribute(cudaDevAttrComputeCapabilityMinor, device));
  return device;
}

std::string DeviceName() {
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, CurrentDevice()), "cannot describe the GPU");
  return properties.name;
}

unsigned MultiprocessorCount() {
  return Attribute(cudaDevAttrMultiProcessorCount, CurrentDevice());
}

Resource AllocateOnDevice(size_t bytes) {
  void* memory = nullptr;
  Check(cudaMalloc(&memory, bytes), "cannot allocate ", bytes, " bytes on the GPU");
  return {memory, [](void* held) { cudaFree(held); }};
}

Resource AllocatePinned(size_t bytes) {
  void* memory = nullptr;
  Check(cudaMallocHost(&memory, bytes), "cannot pin ", bytes, " bytes of host memory");
  return {memory, [](void* held) { cudaFreeHost(held); }};
}

Resource CreateStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cannot create a CUDA stream");
  return {stream, [](void* held) {
            cudaStreamSynchronize(static_cast<cudaStream_t>(held));
            cudaStreamDestroy(static_cast<cudaStream_t>(held));
          }};
}

void Copy(void* to, const void* from, size_t bytes, void* stream) {
  if (bytes == 0) return;
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, static_cast<cudaStream_t>(stream)),
        "cannot copy to or from the GPU");
}

void Wait(void* stream) {
  Check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "work on the GPU failed");
}

DeviceScope::DeviceScope(int device) : previous_(CurrentDevice()) {
  Check(cudaSetDevice(device), "cannot use GPU ", device);
}

DeviceScope::~DeviceScope() { cudaSetDevice(previous_); }

}  // namespace ortboost::cuda
