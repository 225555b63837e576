#pragma once

#include <map>
#include <optional>

#include "trees/explain/explained_sums.h"
#include "trees/explain/plan.h"
#include "trees/explain/pruner.h"

namespace ortboost::trees {

// Packs a model for the SHAP kernels, a few outputs at a time.
class Planner {
 public:
  // The model must have SHAP values, and outlive this.
  Planner(const Model& model, bool input_is_float64);

  size_t outputs() const { return sums_.size(); }
  const PlanColumns& columns() const { return columns_; }

  // The plans of the outputs from `first` on, until they have taken `bytes`. There is at least one.
  // `first` must be 0, or where an earlier part has ended.
  std::vector<OutputPlan> PlanPart(size_t first, size_t bytes);

 private:
  class Packer;

  void FindColumns();
  // If the trees give this output and the one before it the same sum for every row, that sum.
  std::optional<double> FindMirroredSum(size_t output) const;
  // Returns the sum of the trees' means.
  double AddTerm(const ExplainedSum::Term& term, OutputPlan& plan);

  const Model& model_;
  bool input_is_float64_;
  std::vector<ExplainedSum> sums_;
  std::vector<Pruner> pruners_;
  PlanColumns columns_;
  // The index among the narrow, and among the wide keys, by 2 * feature + (1 if NaN is high).
  std::array<std::vector<uint32_t>, 2> key_columns_;
  std::map<size_t, std::shared_ptr<const Quadrature>> quadratures_;
};

}  // namespace ortboost::trees
