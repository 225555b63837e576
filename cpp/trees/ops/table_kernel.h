#pragma once

#include <list>

#include "trees/ops/forest_kernel.h"

namespace ortboost::trees {

// The columns of all of a node's inputs after the first, side by side. Each input is [rows] or
// [rows, columns], of numbers or of strings.
class TableInputs {
 public:
  struct Strings {
    StringTensor content;
    const char* buffer;
  };
  // One run's table, and the memory that it points to.
  struct Held {
    Table table;
    std::vector<ColumnView> columns;
    std::list<Strings> strings;
  };

  TableInputs(const Model& model, const NodeInfo& node);

  // What the numbers are converted to.
  DType number_type() const { return number_type_; }
  Held Read(const RunContext& context) const;

 private:
  bool is_bare_matrix_, declares_columns_;
  size_t column_count_;
  DType number_type_;
};

// Runs a model on those columns.
class TableKernel final : public Kernel {
 public:
  TableKernel(const Model& model, const NodeInfo& node, DType score_type, Method method);

  void Run(const RunContext& context) const override;

 private:
  TableInputs inputs_;
  Predictor predictor_;
  NodeOutputs outputs_;
};

}  // namespace ortboost::trees
