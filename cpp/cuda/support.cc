#include "cuda/support.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "core/error.h"
#include "cuda/runtime.h"

namespace ortboost::cuda {
namespace {

// cmake/Cuda.cmake builds machine code for the cards from the first of these up to the second.
constexpr int kOldestCapability = 75, kFirstWithoutMachineCode = 100;

std::string VersionText(int version) {
  return Concatenate(version / 1000, ".", version / 10 % 100);
}

// NVML, the library behind nvidia-smi, which comes with the driver. Unlike CUDA itself, it leaves a
// process able to fork children that use the GPU.
class Nvml {
 public:
  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)) {
    Require(library_ != nullptr,
            "no GPU can be used: the NVIDIA driver's libnvidia-ml.so.1 is missing");
    Call("nvmlInit_v2");
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  // The library stays loaded, since others in the process may use it too.
  ~Nvml() { Try("nvmlShutdown"); }

  template <class... Arguments>
  void Call(const char* name, Arguments... arguments) const {
    const int status = Try(name, arguments...);
    Require(status == 0, "no GPU can be used: the driver's ", name, " gave the error ", status);
  }

 private:
  static constexpr int kFunctionNotFound = 13;

  template <class... Arguments>
  int Try(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    return function ? function(arguments...) : kFunctionNotFound;
  }

  void* library_;
};

}  // namespace

void RequireSupport(int driver, int capability) {
  // Machine code runs under any driver of the same major version. For a newer card the driver must
  // compile our PTX, and it reads none from a later toolkit than its own.
  const int needed =
      capability < kFirstWithoutMachineCode ? CUDART_VERSION / 1000 * 1000 : CUDART_VERSION;
  if (driver < needed) {
    Fail("no GPU can be used: the NVIDIA driver is for CUDA ", VersionText(driver),
         ", and this build of ortboost needs ", VersionText(needed));
  }
  Require(capability >= kOldestCapability, "no GPU can be used: a card has compute capability ",
          capability / 10, ".", capability % 10, ", and ortboost needs 7.5");
}

void RequireEveryGpuSupported() {
  const Nvml nvml;
  int driver = 0;
  unsigned count = 0;
  nvml.Call("nvmlSystemGetCudaDriverVersion_v2", &driver);
  nvml.Call("nvmlDeviceGetCount_v2", &count);
  Require(count != 0, "no GPU can be used: the NVIDIA driver finds none");
  for (unsigned i = 0; i < count; ++i) {
    void* card = nullptr;
    int major = 0, minor = 0;
    nvml.Call("nvmlDeviceGetHandleByIndex_v2", i, &card);
    nvml.Call("nvmlDeviceGetCudaComputeCapability", card, &major, &minor);
    RequireSupport(driver, 10 * major + minor);
  }
}

}  // namespace ortboost::cuda
