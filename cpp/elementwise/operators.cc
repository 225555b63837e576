#include "elementwise/operators.h"

#include "core/domains.h"
#include "core/error.h"
#include "elementwise/cpu/kernel.h"
#include "elementwise/cpu/softmax.h"
#include "elementwise/cuda/kernels.h"
#include "elementwise/named_formulas.h"

namespace ortboost::elementwise {
namespace {

NamedChoice ReadNamedChoice(size_t index, const NumericAttributes& attributes) {
  const NamedFormula::Attributes taken = kNamedFormulas[index].attributes;
  if (taken == NamedFormula::kNegative) return {index, attributes.Int("negative") == 1};
  if (taken != NamedFormula::kEqualAndBy) return {index};
  const std::optional<float> by = attributes.Float("by");
  if (!by) Fail("the float attribute 'by' is required");
  return {index, attributes.Int("equal") == 0, *by};
}

Formula ReadNamedFormula(size_t index, DType type, const NumericAttributes& attributes) {
  const NamedFormula& definition = kNamedFormulas[index];
  const NamedChoice choice = ReadNamedChoice(index, attributes);
  ShortExpression written = definition.Write(choice.is_inverted);
  if (written.attribute_step != ShortExpression::kNoStep) {
    written.steps[written.attribute_step].arguments[0] = std::bit_cast<uint32_t>(choice.attribute);
  }
  Expression expression{std::vector(written.input_count, type),
                        type,
                        {written.steps, written.steps + written.step_count},
                        {written.outputs, written.outputs + written.output_count}};
  const bool transposes = definition.attributes == NamedFormula::kTransposeMiddle &&
                          attributes.Int("transposeMiddle") == 1;
  return {std::move(expression), transposes, choice};
}

Operator Named(size_t index, DType type) {
  const auto formula = [=](const NumericAttributes& attributes) {
    return ReadNamedFormula(index, type, attributes);
  };
  const NamedFormula& definition = kNamedFormulas[index];
  Operator op{definition.name,
              FusedDomains(),
              std::vector(definition.input_count, Parameter{type}),
              std::vector(definition.Write(false).output_count, Parameter{type}),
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
    for (size_t i = 0; i < std::size(kNamedFormulas); ++i) operators.push_back(Named(i, type));
    operators.push_back(Unary("MulSoftmax", type, MakeMulSoftmaxKernel, MakeMulSoftmaxCudaKernel));
  }
  operators.push_back(
      Unary("NegXplus1", DType::kInt32, MakeOneMinusInt32Kernel, MakeOneMinusInt32CudaKernel));
}

}  // namespace ortboost::elementwise
