#pragma once

#include "scatter/plan.h"

namespace ortboost::scatter {

// It skips an index that is out of range, since reporting it would stall the stream.
std::unique_ptr<CudaKernel> MakeCudaKernel(const Options& options);

}  // namespace ortboost::scatter
