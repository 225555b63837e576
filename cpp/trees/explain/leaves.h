// The leaf that each tree sends a row to. A prediction finds those already, so this only makes the
// model that predicts them.
#pragma once

#include <utility>

#include "trees/model/model.h"

namespace ortboost::trees {

// The model with a score for each tree, which is the trainer's number for the leaf. The trees of
// several forests lie side by side. Throws, and names the reason, if the numbers are not known.
Model MakeLeafModel(const Model& model);

// The same for any model, with its leaves numbered 0, 1, 2 and so on across all trees, and the
// number of those leaves. It shows which of them some rows reach.
std::pair<Model, size_t> MakeCoverageModel(const Model& model);

// Turns a leaf model's float64 scores into int64, in place.
void ScoresToLeaves(void* scores, size_t count);

}  // namespace ortboost::trees
