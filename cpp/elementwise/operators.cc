#include "elementwise/operators.h"

#include "core/domains.h"
#include "elementwise/cpu/kernel.h"
#include "elementwise/cpu/softmax.h"
#include "elementwise/cuda/kernels.h"
#include "elementwise/sketch.h"

namespace ortboost::elementwise {
namespace {

Term Sigmoid(Term x) { return Apply(Opcode::kSigmoid, x); }

Formula ReplaceZero(Sketch& x) {
  const std::optional<float> by = x.attributes().Float("by");
  if (!by) Fail("the float attribute 'by' is required");
  const Term is_zero = Apply(Opcode::kEqual, x[0], x.Constant(0));
  const Term replaced = x.attributes().Int("equal") == 0 ? Apply(Opcode::kNot, is_zero) : is_zero;
  return x.Give(Apply(Opcode::kWhere, replaced, x.Constant(*by), x[0]));
}

struct Row {
  const char* name;
  size_t input_count;
  size_t output_count;
  Formula (*write)(Sketch&);
};

// clang-format off
constexpr Row kRows[] = {
    {"AddAdd", 3, 1, [](Sketch& x) { return x.Give(x[0] + x[1] + x[2]); }},
    {"MulMul", 3, 1, [](Sketch& x) { return x.Give(x[0] * x[1] * x[2]); }},
    {"AddAddAdd", 4, 1, [](Sketch& x) { return x.Give(x[0] + x[1] + x[2] + x[3]); }},
    {"MulMulMul", 4, 1, [](Sketch& x) { return x.Give(x[0] * x[1] * x[2] * x[3]); }},
    {"AddMul", 3, 1, [](Sketch& x) { return x.GiveTransposable((x[0] + x[1]) * x[2]); }},
    {"MulAdd", 3, 1, [](Sketch& x) { return x.GiveTransposable(x[0] * x[1] + x[2]); }},
    {"SubMul", 3, 1, [](Sketch& x) {
       return x.Give((x.Flag("negative") ? x[1] - x[0] : x[0] - x[1]) * x[2]); }},
    {"MulSub", 3, 1, [](Sketch& x) {
       return x.Give(x.Flag("negative") ? x[2] - x[0] * x[1] : x[0] * x[1] - x[2]); }},
    {"AddSharedInput", 3, 2, [](Sketch& x) { return x.Give(x[0] + x[1], x[0] + x[2]); }},
    {"MulSharedInput", 3, 2, [](Sketch& x) { return x.Give(x[0] * x[1], x[0] * x[2]); }},
    {"MulSigmoid", 1, 1, [](Sketch& x) { return x.Give(x[0] * Sigmoid(x[0])); }},
    {"MulMulSigmoid", 2, 1, [](Sketch& x) { return x.Give(x[0] * x[1] * Sigmoid(x[1])); }},
    {"NegXplus1", 1, 1, [](Sketch& x) { return x.Give(x.Constant(1) - x[0]); }},
    {"ReplaceZero", 1, 1, ReplaceZero},
};
// clang-format on

Operator Named(const Row& row, DType type) {
  const auto formula = [&row, type](const NumericAttributes& attributes) {
    Sketch sketch(row.input_count, type, attributes);
    return row.write(sketch);
  };
  Operator op{row.name,
              FusedDomains(),
              std::vector(row.input_count, Parameter{type}),
              std::vector(row.output_count, Parameter{type}),
              [=](const NodeInfo& node) { return MakeKernel(formula(node)); },
              [=](auto inputs, const NumericAttributes& attributes) {
                return Plan(formula(attributes)).InferShapes(inputs);
              },
              [=](const NodeInfo& node) { return MakeCudaKernel(formula(node)); }};
  if (op.name == "AddAdd" || op.name == "MulMul") {
    op.domains.emplace_back("yaourt.ortops.fused_kernel.cpu");
  }
  return op;
}

Operator Unary(const char* name, DType type, std::unique_ptr<Kernel> (*make)(),
               std::unique_ptr<CudaKernel> (*make_cuda)()) {
  return {name,
          FusedDomains(),
          {{type}},
          {{type}},
          [=](const NodeInfo&) { return make(); },
          [](auto inputs, const NumericAttributes&) {
            return std::vector(inputs.begin(), inputs.end());
          },
          [=](const NodeInfo&) { return make_cuda(); }};
}

Formula StoredFormula(const NumericAttributes& attributes) {
  const std::span<const int64_t> words = attributes.Ints("expression");
  Require(!words.empty(), "the attribute 'expression', a list of integers, is required");
  return {DecodeExpression(words)};
}

void RequireMatch(const Expression& expression, const NodeInfo& node, DType output_type) {
  Require(expression.output_type == output_type, "the expression must give ", output_type, ", not ",
          expression.output_type);
  Require(node.InputCount() == expression.input_types.size(), "the expression reads ",
          expression.input_types.size(), " inputs, but the node has ", node.InputCount());
  Require(node.OutputCount() == expression.outputs.size(), "the expression gives ",
          expression.outputs.size(), " outputs, but the node has ", node.OutputCount());
  for (size_t i = 0; i < expression.input_types.size(); ++i) {
    const DType found = node.InputType(i);
    Require(found == expression.input_types[i], "the expression reads input ", i, " as ",
            expression.input_types[i], ", but it is ", found);
  }
}

Operator General(const char* name, DType type) {
  const auto formula = [type](const NodeInfo& node) {
    Formula stored = StoredFormula(node);
    RequireMatch(stored.expression, node, type);
    return stored;
  };
  return {name,
          {kDomain},
          {{DType::kAny, Parameter::kVariadic}},
          {{type, Parameter::kVariadic}},
          [=](const NodeInfo& node) { return MakeKernel(formula(node)); },
          [](auto inputs, const NumericAttributes& attributes) {
            return Plan(StoredFormula(attributes)).InferShapes(inputs);
          },
          [=](const NodeInfo& node) { return MakeCudaKernel(formula(node)); }};
}

}  // namespace

void AddOperators(std::vector<Operator>& operators) {
  operators.push_back(General("Elementwise", DType::kFloat32));
  operators.push_back(General("ElementwiseFloat16", DType::kFloat16));
  operators.push_back(General("ElementwiseBFloat16", DType::kBFloat16));
  for (const DType type : kFloatTypes) {
    for (const Row& row : kRows) operators.push_back(Named(row, type));
    operators.push_back(Unary("MulSoftmax", type, MakeMulSoftmaxKernel, MakeMulSoftmaxCudaKernel));
  }
  operators.push_back(
      Unary("NegXplus1", DType::kInt32, MakeOneMinusInt32Kernel, MakeOneMinusInt32CudaKernel));
}

}  // namespace ortboost::elementwise
