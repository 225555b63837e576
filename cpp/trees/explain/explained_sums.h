// What SHAP values explain. They are linear in the model, so those of a weighted sum of the
// forests' totals are the same sum of the totals' own.
#pragma once

#include "trees/model/model.h"

namespace ortboost::trees {

struct ExplainedSum {
  struct Term {
    uint32_t forest, output;
    double weight;
  };

  double constant = 0;  // The forests' start values are in it.
  std::vector<Term> terms;
};

// Throws, and names the reason, if the model has no SHAP values.
void RequireShapValues(const Model& model);

// The head's row after its explained steps, with a sum for each value.
std::vector<ExplainedSum> FindExplainedSums(const Model& model);

}  // namespace ortboost::trees
