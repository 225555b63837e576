#pragma once

#include "trees/model/model.h"

namespace ortboost::trees {

// The columns that a tree or a counter reads, or that refuse unknown categories, in order.
std::vector<uint32_t> FindUsedColumns(const Model& model);

// The model that predicts the same from these columns alone, which must include the used ones. It
// has no covers.
Model KeepColumns(const Model& model, std::span<const uint32_t> columns);

}  // namespace ortboost::trees
