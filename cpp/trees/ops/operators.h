#pragma once

#include "core/operator.h"
#include "trees/predict/predictor.h"

namespace ortboost::trees {

// A node's input, which is a matrix or one row.
Matrix RowsOf(const TensorView& x);

// A node's outputs are the labels, if any, and the scores.
class NodeOutputs {
 public:
  NodeOutputs(const Forest& forest, DType score_type);

  Outputs Allocate(size_t rows, const RunContext& context) const;

 private:
  int64_t columns_;
  DType score_type_;
  bool has_labels_;
};

// Runs a forest on a node's first input.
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
  NodeOutputs outputs_;
};

// ForestRegressor and ForestClassifier, and their forms with float64 scores.
std::vector<Operator> Operators();

}  // namespace ortboost::trees
