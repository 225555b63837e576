#pragma once

#include "scatter/plan.h"

namespace ortboost::scatter {

// The CPU kernel. Throws if an index is out of range.
void Scatter(const Options& options, const Plan& plan, const int64_t* indices,
             const TensorView& updates, void* out, const Executor& executor);

}  // namespace ortboost::scatter
