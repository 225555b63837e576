#include "trees/operators.h"

#include "core/error.h"
#include "trees/codec.h"

namespace ortboost::trees {
namespace {

Operator ForestOperator(bool classifier, DType score_type) {
  Operator op;
  op.name = std::string(classifier ? "ForestClassifier" : "ForestRegressor") +
            (score_type == DType::kFloat64 ? "Double" : "");
  op.inputs = {{DType::kAny}, {DType::kUint8}};
  if (classifier) op.outputs.push_back({DType::kInt64});
  op.outputs.push_back({score_type});
  op.create = [=](const NodeInfo& node) {
    const std::optional<TensorView> stored = node.ConstantInput(1);
    if (!stored) Fail("the forest must be an initializer that is not a graph input");
    const Forest forest = Decode(stored->Elements<uint8_t>());
    Require(forest.labels.empty() != classifier, "the stored forest is a ",
            classifier ? "regressor" : "classifier");
    const Method method = node.Int("oracle") == 1 ? Method::kOracle : Method::kAutomatic;
    return std::make_unique<ForestKernel>(forest, node.InputType(0), score_type, method);
  };
  return op;
}

}  // namespace

ForestKernel::ForestKernel(const Forest& forest, DType input_type, DType score_type, Method method)
    : predictor_(Predictor::Create(forest, input_type, method)),
      score_type_(score_type),
      has_labels_(!forest.labels.empty()) {}

void ForestKernel::Run(const RunContext& context) const {
  const TensorView x = context.Input(0);
  Require(x.shape.size() == 1 || x.shape.size() == 2,
          "the input must be a matrix, or a vector for one row, not of shape ", x.shape);
  const size_t rows = x.shape.size() == 1 ? 1 : x.shape[0];
  Run({x.data, x.type, rows, size_t(x.shape.back()), x.shape.back(), 1}, context);
}

void ForestKernel::Run(const Matrix& input, const RunContext& context) const {
  const auto rows = int64_t(input.rows), columns = int64_t(predictor_->score_columns());
  Outputs outputs{context.AllocateOutput(has_labels_, {rows, columns}), score_type_, nullptr};
  if (has_labels_) outputs.labels = static_cast<int64_t*>(context.AllocateOutput(0, {rows}));
  predictor_->Run(input, outputs, context);
}

std::vector<Operator> Operators() {
  return {ForestOperator(false, DType::kFloat32), ForestOperator(false, DType::kFloat64),
          ForestOperator(true, DType::kFloat32), ForestOperator(true, DType::kFloat64)};
}

}  // namespace ortboost::trees
