#include "trees/ops/explaining_operators.h"

#include "trees/explain/explainer.h"
#include "trees/explain/leaves.h"
#include "trees/ops/table_kernel.h"
#include "trees/storage/codec.h"

namespace ortboost::trees {
namespace {

class ShapKernel final : public Kernel {
 public:
  ShapKernel(const Model& model, const NodeInfo& node, DType value_type)
      : inputs_(model, node), explainer_(model, inputs_.number_type()), value_type_(value_type) {}

  void Run(const RunContext& context) const override {
    const TableInputs::Held input = inputs_.Read(context);
    const Shape shape{int64_t(input.table.rows), int64_t(explainer_.outputs()),
                      int64_t(explainer_.columns() + 1)};
    explainer_.Run(input.table, context.AllocateOutput(0, shape), value_type_, context);
  }

 private:
  TableInputs inputs_;
  Explainer explainer_;
  DType value_type_;
};

class LeavesKernel final : public Kernel {
 public:
  LeavesKernel(const Model& model, const NodeInfo& node)
      : inputs_(model, node), predictor_(MakeLeafModel(model), inputs_.number_type()) {}

  void Run(const RunContext& context) const override {
    const TableInputs::Held input = inputs_.Read(context);
    const size_t rows = input.table.rows, trees = predictor_.widths().scores;
    void* const leaves = context.AllocateOutput(0, {int64_t(rows), int64_t(trees)});
    predictor_.Run(input.table, {leaves, DType::kFloat64, nullptr}, context);
    ScoresToLeaves(leaves, rows * trees);
  }

 private:
  TableInputs inputs_;
  Predictor predictor_;
};

// `arguments` follow the model and the node in the kernel's constructor.
template <class ConcreteKernel, class... Arguments>
Operator MakeOperator(const char* name, DType output_type, Arguments... arguments) {
  Operator op;
  op.name = name;
  op.inputs = {{DType::kUint8}, {DType::kAny, Parameter::kVariadic}};
  op.outputs = {{output_type}};
  op.create = [=](const NodeInfo& node) {
    return std::make_unique<ConcreteKernel>(Decode(StoredBytes(node, 0)), node, arguments...);
  };
  return op;
}

}  // namespace

std::vector<Operator> ExplainingOperators() {
  return {MakeOperator<ShapKernel>("TableShapValues", DType::kFloat32, DType::kFloat32),
          MakeOperator<ShapKernel>("TableShapValuesDouble", DType::kFloat64, DType::kFloat64),
          MakeOperator<LeavesKernel>("TableLeaves", DType::kInt64)};
}

}  // namespace ortboost::trees
