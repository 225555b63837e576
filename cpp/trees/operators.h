#pragma once

#include "core/operator.h"
#include "trees/predictor.h"

namespace ortboost::trees {

// Runs a forest on a node's first input. The outputs are the labels, if any, and the scores.
class ForestKernel final : public Kernel {
 public:
  ForestKernel(const Forest& forest, DType input_type, DType score_type,
               Method method = Method::kAutomatic);

  // The outputs' shapes while a model loads. A negative number of columns is unknown.
  static std::vector<SymbolicShape> InferShapes(const SymbolicShape& input, bool has_labels,
                                                int64_t score_columns);

  void Run(const RunContext& context) const override;
  // For a kernel that makes the matrix itself.
  void Run(const Matrix& input, const RunContext& context) const;

 private:
  std::unique_ptr<Predictor> predictor_;
  DType score_type_;
  bool has_labels_;
};

// ForestRegressor and ForestClassifier, and their forms with float64 scores.
std::vector<Operator> Operators();

}  // namespace ortboost::trees
