#pragma once

#include "trees/ops/forest_kernel.h"

namespace ortboost::trees {

// Runs a model on the columns of all of a node's inputs after the first, side by side. Each input
// is [rows] or [rows, columns], of numbers or of strings.
class TableKernel final : public Kernel {
 public:
  TableKernel(const Model& model, const NodeInfo& node, DType score_type, Method method);

  void Run(const RunContext& context) const override;

 private:
  bool is_bare_matrix_, declares_columns_;
  size_t column_count_;
  Predictor predictor_;
  NodeOutputs outputs_;
};

}  // namespace ortboost::trees
