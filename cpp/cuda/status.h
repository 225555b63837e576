#pragma once

#include <cuda_runtime_api.h>

#include "core/error.h"

namespace ortboost::cuda {

template <class... Parts>
void Check(cudaError_t status, const Parts&... what_failed) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the next launch would report it again.
  Fail(what_failed..., ": ", cudaGetErrorString(status));
}

}  // namespace ortboost::cuda
