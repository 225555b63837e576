// The CUDA kernels of the operators that move or fill elements.
#pragma once

#include "core/operator.h"

namespace ortboost::layout {

std::unique_ptr<CudaKernel> MakeRotaryCudaKernel(const NodeInfo& node);
std::unique_ptr<CudaKernel> MakeTriMatrixCudaKernel(const NodeInfo& node);
std::unique_ptr<CudaKernel> MakeTransposeCastCudaKernel(const NodeInfo& node);

}  // namespace ortboost::layout
