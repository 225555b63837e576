// The CUDA kernels of the element-wise operators.
#pragma once

#include "core/operator.h"
#include "elementwise/plan.h"

namespace ortboost::elementwise {

std::unique_ptr<CudaKernel> MakeCudaKernel(const Formula& formula);

std::unique_ptr<CudaKernel> MakeOneMinusInt32CudaKernel();

std::unique_ptr<CudaKernel> MakeMulSoftmaxCudaKernel();

}  // namespace ortboost::elementwise
