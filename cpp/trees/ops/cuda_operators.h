// The two ways in which a forest's node reaches a GPU.
#pragma once

#include "core/operator.h"
#include "trees/model/model.h"

namespace ortboost::trees {

// For tensors on the GPU.
std::unique_ptr<CudaKernel> MakeCudaKernel(const Model& model, DType input_type, DType score_type);

// For tensors on the host. Rows stream to the GPU and back, and small batches stay on the CPU.
std::unique_ptr<Kernel> MakeOffloadedKernel(const Model& model, DType input_type, DType score_type);

}  // namespace ortboost::trees
