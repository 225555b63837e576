#pragma once

#include "core/operator.h"

namespace ortboost::trees {

// The operators that run a stored model: Forest* on a matrix, and Table* on columns of any type.
// Each is a Regressor or a Classifier, and has a form with float64 scores whose name ends in
// Double.
std::vector<Operator> Operators();

}  // namespace ortboost::trees
