// The four tree operators of onnx-extended, as readers in front of our own kernels.
#pragma once

#include "core/operator.h"

namespace ortboost::trees {

void AddExtendedOperators(std::vector<Operator>& operators);

}  // namespace ortboost::trees
