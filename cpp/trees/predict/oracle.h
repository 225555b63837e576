#pragma once

#include "trees/model/forest.h"
#include "trees/model/matrix.h"

namespace ortboost::trees {

// The definition of a prediction: one row, one tree and one comparison at a time. The kernels must
// give its bits. `input` must have enough columns.
void PredictPlainly(const Forest& forest, const Matrix& input, const Outputs& outputs);

}  // namespace ortboost::trees
