#include "trees/ops/operators.h"

#include "core/error.h"
#include "trees/model/codec.h"
#include "trees/ops/cuda_operators.h"

namespace ortboost::trees {
namespace {

Forest ReadStored(const NodeInfo& node, bool classifier) {
  const std::optional<TensorView> stored = node.ConstantInput(1);
  if (!stored) Fail("the forest must be an initializer that is not a graph input");
  Forest forest = Decode(stored->Elements<uint8_t>());
  Require(forest.labels.empty() != classifier, "the stored forest is a ",
          classifier ? "regressor" : "classifier");
  const auto columns = static_cast<int64_t>(forest.ScoreColumns());
  const int64_t declared = node.Int("score_columns").value_or(columns);
  Require(declared == columns, "score_columns is ", declared, ", but the forest gives ", columns);
  return forest;
}

Operator ForestOperator(bool classifier, DType score_type) {
  Operator op;
  op.name = std::string(classifier ? "ForestClassifier" : "ForestRegressor") +
            (score_type == DType::kFloat64 ? "Double" : "");
  op.inputs = {{DType::kAny}, {.type = DType::kUint8, .on_host = true}};
  if (classifier) op.outputs.push_back({DType::kInt64});
  op.outputs.push_back({score_type});
  op.create = [=](const NodeInfo& node) {
    const Forest forest = ReadStored(node, classifier);
    const Method method = node.Int("oracle") == 1 ? Method::kOracle : Method::kAutomatic;
    return std::make_unique<ForestKernel>(forest, node.InputType(0), score_type, method);
  };
  op.create_cuda = [=](const NodeInfo& node) {
    return MakeCudaKernel(ReadStored(node, classifier), node.InputType(0), score_type);
  };
  op.create_offloaded = [=](const NodeInfo& node) {
    return MakeOffloadedKernel(ReadStored(node, classifier), node.InputType(0), score_type);
  };
  // ONNX Runtime shows no initializer to this rule, so an attribute repeats the number of columns.
  op.infer_shapes = [=](std::span<const SymbolicShape> inputs, const NumericAttributes& node) {
    const std::optional<int64_t> columns = node.Int("score_columns");
    return columns ? ForestKernel::InferShapes(inputs[0], classifier, *columns)
                   : std::vector<SymbolicShape>();
  };
  return op;
}

}  // namespace

Matrix RowsOf(const TensorView& x) {
  Require(x.shape.size() == 1 || x.shape.size() == 2,
          "the input must be a matrix, or a vector for one row, not of shape ", x.shape);
  const size_t rows = x.shape.size() == 1 ? 1 : x.shape[0];
  return {x.data, x.type, rows, size_t(x.shape.back()), x.shape.back(), 1};
}

NodeOutputs::NodeOutputs(const Forest& forest, DType score_type)
    : columns_(int64_t(forest.ScoreColumns())),
      score_type_(score_type),
      has_labels_(!forest.labels.empty()) {}

Outputs NodeOutputs::Allocate(size_t rows, const RunContext& context) const {
  const auto count = int64_t(rows);
  Outputs outputs{context.AllocateOutput(has_labels_, {count, columns_}), score_type_, nullptr};
  if (has_labels_) outputs.labels = static_cast<int64_t*>(context.AllocateOutput(0, {count}));
  return outputs;
}

ForestKernel::ForestKernel(const Forest& forest, DType input_type, DType score_type, Method method)
    : predictor_(Predictor::Create(forest, input_type, method)), outputs_(forest, score_type) {}

std::vector<SymbolicShape> ForestKernel::InferShapes(const SymbolicShape& input, bool has_labels,
                                                     int64_t score_columns) {
  const Dimension rows = input.size() == 1 ? Dimension{1} : input[0];
  std::vector<SymbolicShape> shapes(has_labels, SymbolicShape(1, rows));
  shapes.push_back({rows, Dimension{score_columns}});
  return shapes;
}

void ForestKernel::Run(const RunContext& context) const { Run(RowsOf(context.Input(0)), context); }

void ForestKernel::Run(const Matrix& input, const RunContext& context) const {
  predictor_->Run(input, outputs_.Allocate(input.rows, context), context);
}

std::vector<Operator> Operators() {
  return {ForestOperator(false, DType::kFloat32), ForestOperator(false, DType::kFloat64),
          ForestOperator(true, DType::kFloat32), ForestOperator(true, DType::kFloat64)};
}

}  // namespace ortboost::trees
