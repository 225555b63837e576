// The one definition of each named element-wise operator, for the CPU and the GPU.
#pragma once

#include "elementwise/formula_writer.h"

namespace ortboost::elementwise {

struct NamedFormula {
  enum Attributes { kNone, kTransposeMiddle, kNegative, kEqualAndBy };

  const char* name;
  uint32_t input_count;
  ShortExpression (*write)(FormulaWriter& x);
  Attributes attributes = kNone;

  constexpr bool CanBeInverted() const {
    return attributes == kNegative || attributes == kEqualAndBy;
  }

  constexpr ShortExpression Write(bool is_inverted) const {
    FormulaWriter writer(input_count, is_inverted);
    return write(writer);
  }
};

constexpr Term Sigmoid(Term x) { return Apply(Opcode::kSigmoid, x); }

constexpr ShortExpression ReplaceZero(FormulaWriter& x) {
  const Term is_zero = Apply(Opcode::kEqual, x[0], x.Constant(0));
  const Term is_replaced = x.is_inverted() ? Apply(Opcode::kNot, is_zero) : is_zero;
  return x.Outputs(Apply(Opcode::kWhere, is_replaced, x.Attribute(), x[0]));
}

// clang-format off
inline constexpr NamedFormula kNamedFormulas[] = {
    {"AddAdd", 3, [](auto& x) { return x.Outputs(x[0] + x[1] + x[2]); }},
    {"MulMul", 3, [](auto& x) { return x.Outputs(x[0] * x[1] * x[2]); }},
    {"AddAddAdd", 4, [](auto& x) { return x.Outputs(x[0] + x[1] + x[2] + x[3]); }},
    {"MulMulMul", 4, [](auto& x) { return x.Outputs(x[0] * x[1] * x[2] * x[3]); }},
    {"AddMul", 3, [](auto& x) { return x.Outputs((x[0] + x[1]) * x[2]); },
     NamedFormula::kTransposeMiddle},
    {"MulAdd", 3, [](auto& x) { return x.Outputs(x[0] * x[1] + x[2]); },
     NamedFormula::kTransposeMiddle},
    {"SubMul", 3, [](auto& x) {
       return x.Outputs((x.is_inverted() ? x[1] - x[0] : x[0] - x[1]) * x[2]); },
     NamedFormula::kNegative},
    {"MulSub", 3, [](auto& x) {
       return x.Outputs(x.is_inverted() ? x[2] - x[0] * x[1] : x[0] * x[1] - x[2]); },
     NamedFormula::kNegative},
    {"AddSharedInput", 3, [](auto& x) { return x.Outputs(x[0] + x[1], x[0] + x[2]); }},
    {"MulSharedInput", 3, [](auto& x) { return x.Outputs(x[0] * x[1], x[0] * x[2]); }},
    {"MulSigmoid", 1, [](auto& x) { return x.Outputs(x[0] * Sigmoid(x[0])); }},
    {"MulMulSigmoid", 2, [](auto& x) { return x.Outputs(x[0] * x[1] * Sigmoid(x[1])); }},
    {"NegXplus1", 1, [](auto& x) { return x.Outputs(x.Constant(1) - x[0]); }},
    {"ReplaceZero", 1, ReplaceZero, NamedFormula::kEqualAndBy},
};
// clang-format on

}  // namespace ortboost::elementwise
