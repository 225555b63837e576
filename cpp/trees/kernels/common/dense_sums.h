#pragma once

#include "trees/kernels/common/leaf_table.h"

namespace ortboost::trees {

// Adds leaves whose layout is kDense. `weights` and `totals` both hold rows of `width` numbers.
template <class Sum>
void AddDenseLeaves(const FoundLeaves& found, const Sum* weights, size_t width, Sum* totals);

}  // namespace ortboost::trees
