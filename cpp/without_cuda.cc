// A build without CUDA compiles this file in place of all CUDA sources. It defines the functions
// through which the rest of the code reaches them, and each one refuses.
#include "core/error.h"
#include "cuda/runtime.h"
#include "elementwise/cuda/kernels.h"
#include "layout/cuda_kernels.h"
#include "scatter/cuda_kernels.h"
#include "trees/ops/cuda_operators.h"
#include "trees/predict/cuda_predictor.h"

namespace ortboost {
namespace {

[[noreturn]] void Refuse() {
  Fail("no GPU can be used: ortboost was built without CUDA. Build it where nvcc is on PATH");
}

}  // namespace

namespace cuda {
bool IsBuilt() { return false; }
void RequireEveryGpuSupported() { Refuse(); }
int CurrentDevice() { Refuse(); }
std::string DeviceName() { Refuse(); }
Resource AllocateOnDevice(size_t) { Refuse(); }
Resource AllocatePinned(size_t) { Refuse(); }
Resource CreateStream() { Refuse(); }
void Copy(void*, const void*, size_t, void*) { Refuse(); }
void Wait(void*) { Refuse(); }
DeviceScope::DeviceScope(int device) : previous_(device) { Refuse(); }
DeviceScope::~DeviceScope() = default;  // NOLINT(performance-trivially-destructible)
}  // namespace cuda

namespace elementwise {
std::unique_ptr<CudaKernel> MakeCudaKernel(const Formula&) { Refuse(); }
std::unique_ptr<CudaKernel> MakeOneMinusInt32CudaKernel() { Refuse(); }
std::unique_ptr<CudaKernel> MakeMulSoftmaxCudaKernel() { Refuse(); }
}  // namespace elementwise

namespace layout {
std::unique_ptr<CudaKernel> MakeRotaryCudaKernel(const NodeInfo&) { Refuse(); }
std::unique_ptr<CudaKernel> MakeTriMatrixCudaKernel(const NodeInfo&) { Refuse(); }
std::unique_ptr<CudaKernel> MakeTransposeCastCudaKernel(const NodeInfo&) { Refuse(); }
}  // namespace layout

namespace scatter {
std::unique_ptr<CudaKernel> MakeCudaKernel(const Options&) { Refuse(); }
}  // namespace scatter

namespace trees {
std::unique_ptr<CudaPredictor> CudaPredictor::Create(const Model&, DType) { Refuse(); }
std::unique_ptr<CudaKernel> MakeCudaKernel(const Model&, DType, DType) { Refuse(); }
std::unique_ptr<Kernel> MakeOffloadedKernel(const Model&, DType, DType) { Refuse(); }
}  // namespace trees

}  // namespace ortboost
