#pragma once

#include "core/operator.h"

namespace ortboost::trees {

// TableShapValues, TableShapValuesDouble and TableLeaves. They take the inputs of the other Table
// operators, so they can share one stored model with the node that predicts.
std::vector<Operator> ExplainingOperators();

}  // namespace ortboost::trees
