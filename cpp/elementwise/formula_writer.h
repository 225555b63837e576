// Turns ordinary C++ arithmetic, such as `(x[0] + x[1]) * x[2]`, into the steps of an expression.
// It all works at compile time too, where the GPU makes a kernel of the steps.
#pragma once

#include <bit>

#include "elementwise/expression.h"

namespace ortboost::elementwise {

// An Expression in arrays of a fixed size. Its first steps are its inputs.
struct ShortExpression {
  static constexpr uint32_t kNoStep = UINT32_MAX;

  Step steps[8] = {};
  uint32_t outputs[2] = {};
  uint32_t step_count = 0, input_count = 0, output_count = 0;
  uint32_t attribute_step = kNoStep;  // A Constant whose value each node gives for itself.
};

// A value in an expression that is being written.
struct Term {
  ShortExpression* expression;
  uint32_t step;
};

constexpr Term AddStep(ShortExpression* expression, Step step) {
  expression->steps[expression->step_count] = step;
  return {expression, expression->step_count++};
}

template <class... Others>
constexpr Term Apply(Opcode opcode, Term first, Others... others) {
  return AddStep(first.expression, {opcode, {first.step, others.step...}});
}

constexpr Term operator+(Term a, Term b) { return Apply(Opcode::kAdd, a, b); }
constexpr Term operator-(Term a, Term b) { return Apply(Opcode::kSub, a, b); }
constexpr Term operator*(Term a, Term b) { return Apply(Opcode::kMul, a, b); }

class FormulaWriter {
 public:
  constexpr FormulaWriter(uint32_t input_count, bool is_inverted) : is_inverted_(is_inverted) {
    expression_.input_count = input_count;
    for (uint32_t i = 0; i < input_count; ++i) AddStep(&expression_, {Opcode::kInput, {i}});
  }

  // Whether the node asks for the formula's other form, with `negative=1` or `equal=0`.
  constexpr bool is_inverted() const { return is_inverted_; }

  constexpr Term operator[](uint32_t input) { return {&expression_, input}; }

  constexpr Term Constant(float value) {
    return AddStep(&expression_, {Opcode::kConstant, {std::bit_cast<uint32_t>(value)}});
  }

  // The node's float attribute.
  constexpr Term Attribute() {
    expression_.attribute_step = expression_.step_count;
    return Constant(0);
  }

  // Ends the formula, with these values as the node's outputs.
  template <class... Terms>
  constexpr ShortExpression Outputs(Terms... results) {
    ((expression_.outputs[expression_.output_count++] = results.step), ...);
    return expression_;
  }

 private:
  bool is_inverted_;
  ShortExpression expression_;
};

}  // namespace ortboost::elementwise
