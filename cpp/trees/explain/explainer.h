#pragma once

#include <memory>
#include <optional>

#include "core/executor.h"
#include "trees/encode/encoder.h"
#include "trees/explain/plan.h"
#include "trees/predict/stages.h"

namespace ortboost::trees {

// Gives a model's SHAP values, as its trainer defines them: a feature that is left out follows the
// training rows down each tree. It is immutable, so runs may overlap.
class Explainer {
 public:
  static constexpr size_t kPlanBytes = size_t{512} << 20;

  // Throws, and names the reason, if the model has no SHAP values. `input_type` is as for
  // Predictor.
  //
  // A tree that votes for many outputs is planned once for each, so all plans together can be much
  // larger than the model. About `plan_bytes` of them are kept, and each run makes the others
  // again, in parts of that size.
  Explainer(const Model& model, DType input_type, size_t plan_bytes = kPlanBytes);

  size_t outputs() const { return outputs_; }
  size_t columns() const { return columns_; }

  // `values` is a row-major [rows, outputs, columns + 1] of `type`, which is float32 or float64.
  // The last of each is the expected value. Both throw for an input that a Predictor would refuse.
  void Run(const Matrix& input, void* values, DType type, const Executor& executor) const;
  void Run(const Table& input, void* values, DType type, const Executor& executor) const;

 private:
  // Gives the features of `rows` rows from `first` on.
  using FeaturesOf = std::function<Matrix(size_t first, size_t rows)>;

  void RunInParts(size_t rows, const FeaturesOf& features_of, void* values, DType type,
                  const Executor& executor) const;
  bool PlansTakeFloat64() const { return input_is_float64_ || stages_; }

  bool input_is_float64_, matrix_holds_features_;
  size_t outputs_, columns_, plan_bytes_;
  std::unique_ptr<const Encoder> encoder_;
  // Folding looks some long tables up in a stage. Their players are input columns all the same.
  std::optional<Stages> stages_;
  PlanColumns plan_columns_;
  std::vector<OutputPlan> kept_plans_;  // Of the first outputs.
  std::optional<Model> model_;          // Only if there are others.
};

}  // namespace ortboost::trees
