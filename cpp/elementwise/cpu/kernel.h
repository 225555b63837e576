// The CPU kernels of the element-wise operators.
#pragma once

#include "core/operator.h"
#include "elementwise/plan.h"

namespace ortboost::elementwise {

std::unique_ptr<Kernel> MakeKernel(const Formula& formula);

std::unique_ptr<Kernel> MakeOneMinusInt32Kernel();

}  // namespace ortboost::elementwise
