#include "trees/ops/operators.h"

#include "core/error.h"
#include "trees/ops/cuda_operators.h"
#include "trees/ops/explaining_operators.h"
#include "trees/ops/table_kernel.h"
#include "trees/storage/codec.h"

namespace ortboost::trees {
namespace {

Model ReadStored(const NodeInfo& node, size_t input, bool is_classifier) {
  Model model = Decode(StoredBytes(node, input), Sections::kForPrediction);
  const HeadWidths& widths = model.widths();
  Require((widths.labels > 0) == is_classifier, "the stored forest is a ",
          is_classifier ? "regressor" : "classifier");
  if (const std::optional<int64_t> declared = node.Int("score_columns")) {
    const auto columns = int64_t(model.head().scores_are_vector ? 0 : widths.scores);
    Require(*declared == columns, "score_columns is ", *declared, ", but the forest gives ",
            columns);
    Require(widths.labels <= 1, "a forest with several labels for each row takes no score_columns");
  }
  return model;
}

Method MethodOf(const NodeInfo& node) {
  return node.Int("oracle") == 1 ? Method::kOracle : Method::kAutomatic;
}

// All but the inputs and the kernels. `rows_of` finds the rows in the shapes of the inputs.
template <class RowsOfInputs>
Operator Outline(std::string_view family, bool is_classifier, DType score_type,
                 RowsOfInputs rows_of) {
  Operator op;
  op.name = Concatenate(family, is_classifier ? "Classifier" : "Regressor",
                        score_type == DType::kFloat64 ? "Double" : "");
  if (is_classifier) op.outputs.push_back({DType::kInt64});
  op.outputs.push_back({score_type});
  // ONNX Runtime shows no initializer to this rule, so an attribute repeats the number of columns.
  op.infer_shapes = [=](std::span<const SymbolicShape> inputs, const NumericAttributes& node) {
    const std::optional<int64_t> columns = node.Int("score_columns");
    return columns ? ForestOutputShapes(rows_of(inputs), is_classifier, *columns)
                   : std::vector<SymbolicShape>();
  };
  return op;
}

Operator ForestOperator(bool is_classifier, DType score_type) {
  Operator op = Outline("Forest", is_classifier, score_type,
                        [](std::span<const SymbolicShape> inputs) { return RowsOf(inputs[0]); });
  op.inputs = {{DType::kAny}, {.type = DType::kUint8, .on_host = true}};
  // ONNX Runtime places a node by its name, so every model of this one must run on every device.
  const auto read = [=](const NodeInfo& node) {
    Model model = ReadStored(node, 1, is_classifier);
    Require(model.HasGpuKernel(), "the stored forest needs a Table operator");
    return model;
  };
  op.create = [=](const NodeInfo& node) {
    return std::make_unique<ForestKernel>(read(node), node.InputType(0), score_type,
                                          MethodOf(node));
  };
  op.create_cuda = [=](const NodeInfo& node) {
    return MakeCudaKernel(read(node), node.InputType(0), score_type);
  };
  op.create_offloaded = [=](const NodeInfo& node) {
    return MakeOffloadedKernel(read(node), node.InputType(0), score_type);
  };
  return op;
}

Operator TableOperator(bool is_classifier, DType score_type) {
  Operator op = Outline("Table", is_classifier, score_type,
                        [](std::span<const SymbolicShape> inputs) { return inputs.back()[0]; });
  op.inputs = {{DType::kUint8}, {DType::kAny, Parameter::kVariadic}};
  op.create = [=](const NodeInfo& node) {
    return std::make_unique<TableKernel>(ReadStored(node, 0, is_classifier), node, score_type,
                                         MethodOf(node));
  };
  return op;
}

}  // namespace

std::vector<Operator> Operators() {
  std::vector<Operator> operators = ExplainingOperators();
  for (const bool is_classifier : {false, true}) {
    for (const DType score_type : {DType::kFloat32, DType::kFloat64}) {
      operators.push_back(ForestOperator(is_classifier, score_type));
      operators.push_back(TableOperator(is_classifier, score_type));
    }
  }
  return operators;
}

}  // namespace ortboost::trees
