#include "trees/ops/forest_kernel.h"

#include "core/error.h"

namespace ortboost::trees {

std::span<const uint8_t> StoredBytes(const NodeInfo& node, size_t input) {
  const std::optional<TensorView> stored = node.ConstantInput(input);
  if (!stored) Fail("the forest must be an initializer that is not a graph input");
  return stored->Elements<uint8_t>();
}

Matrix RowsOf(const TensorView& x) {
  Require(x.shape.size() == 1 || x.shape.size() == 2,
          "the input must be a matrix, or a vector for one row, not of shape ", x.shape);
  const size_t rows = x.shape.size() == 1 ? 1 : x.shape[0];
  return {x.data, x.type, rows, size_t(x.shape.back()), x.shape.back(), 1};
}

NodeOutputs::NodeOutputs(const Model& model, DType score_type)
    : label_columns_(int64_t(model.widths().labels)),
      score_columns_(int64_t(model.widths().scores)),
      score_type_(score_type),
      scores_are_vector_(model.head().scores_are_vector) {}

Outputs NodeOutputs::Allocate(size_t rows, const RunContext& context) const {
  const auto allocate = [&](size_t index, int64_t columns, bool is_vector) {
    const auto count = int64_t(rows);
    return context.AllocateOutput(index, is_vector ? Shape{count} : Shape{count, columns});
  };
  if (label_columns_ == 0) {
    return {allocate(0, score_columns_, scores_are_vector_), score_type_, nullptr};
  }
  return {allocate(1, score_columns_, scores_are_vector_), score_type_,
          static_cast<int64_t*>(allocate(0, label_columns_, label_columns_ == 1))};
}

std::vector<SymbolicShape> ForestOutputShapes(const Dimension& rows, bool has_labels,
                                              int64_t score_columns) {
  std::vector<SymbolicShape> shapes(has_labels ? 2 : 1, SymbolicShape(1, rows));
  if (score_columns != 0) shapes.back().push_back(Dimension{score_columns});
  return shapes;
}

Dimension RowsOf(const SymbolicShape& input) { return input.size() == 1 ? Dimension{1} : input[0]; }

ForestKernel::ForestKernel(const Model& model, DType input_type, DType score_type, Method method)
    : predictor_(model, input_type, method), outputs_(model, score_type) {}

void ForestKernel::Run(const RunContext& context) const {
  const Matrix input = RowsOf(context.Input(0));
  predictor_.Run(input, outputs_.Allocate(input.rows, context), context);
}

}  // namespace ortboost::trees
