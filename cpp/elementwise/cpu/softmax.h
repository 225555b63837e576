#pragma once

#include "core/operator.h"

namespace ortboost::elementwise {

// x * softmax(x) along the last axis.
std::unique_ptr<Kernel> MakeMulSoftmaxKernel();

}  // namespace ortboost::elementwise
