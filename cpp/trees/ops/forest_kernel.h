// What the tree operators of every device share.
#pragma once

#include "core/operator.h"
#include "trees/predict/predictor.h"

namespace ortboost::trees {

// The stored model, which is this input of a node.
std::span<const uint8_t> StoredBytes(const NodeInfo& node, size_t input);

// A node's input, which is a matrix or one row.
Matrix RowsOf(const TensorView& x);

// A node's outputs are the labels, if any, and the scores.
class NodeOutputs {
 public:
  NodeOutputs(const Model& model, DType score_type);

  Outputs Allocate(size_t rows, const RunContext& context) const;

 private:
  int64_t label_columns_, score_columns_;
  DType score_type_;
  bool scores_are_vector_;
};

// The outputs' shapes while a model loads, for a forest with at most one label for each row. A
// negative number of score columns is unknown, and 0 stands for scores that come as a vector.
std::vector<SymbolicShape> ForestOutputShapes(const Dimension& rows, bool has_labels,
                                              int64_t score_columns);
Dimension RowsOf(const SymbolicShape& input);

// Runs a model on a node's first input.
class ForestKernel final : public Kernel {
 public:
  ForestKernel(const Model& model, DType input_type, DType score_type,
               Method method = Method::kAutomatic);

  void Run(const RunContext& context) const override;

 private:
  Predictor predictor_;
  NodeOutputs outputs_;
};

}  // namespace ortboost::trees
