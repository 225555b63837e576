// Writing an expression in C++ as ordinary arithmetic.
#pragma once

#include <bit>

#include "core/error.h"
#include "core/operator.h"
#include "elementwise/plan.h"

namespace ortboost::elementwise {

// A value in an expression under construction.
struct Term {
  Expression* expression;
  uint32_t step;
};

template <class... Others>
Term Apply(Opcode opcode, Term first, Others... others) {
  std::vector<Step>& steps = first.expression->steps;
  steps.push_back({opcode, {first.step, others.step...}});
  return {first.expression, static_cast<uint32_t>(steps.size() - 1)};
}

inline Term operator+(Term a, Term b) { return Apply(Opcode::kAdd, a, b); }
inline Term operator-(Term a, Term b) { return Apply(Opcode::kSub, a, b); }
inline Term operator*(Term a, Term b) { return Apply(Opcode::kMul, a, b); }

// The formula of a named operator as it is written: the node's inputs and attributes go in, and its
// results come out.
class Sketch {
 public:
  Sketch(size_t input_count, DType type, const NumericAttributes& attributes)
      : attributes_(attributes) {
    formula_.expression = {std::vector(input_count, type), type, {}, {}};
    for (uint32_t i = 0; i < input_count; ++i) Add({Opcode::kInput, {i}});
  }

  Term operator[](uint32_t input) { return {&formula_.expression, input}; }
  Term Constant(float value) { return Add({Opcode::kConstant, {std::bit_cast<uint32_t>(value)}}); }

  const NumericAttributes& attributes() const { return attributes_; }
  bool Flag(const char* name) const { return attributes_.Int(name) == 1; }

  template <class... Terms>
  Formula Give(Terms... results) {
    formula_.expression.outputs = {results.step...};
    return formula_;
  }

  Formula GiveTransposable(Term result) {
    formula_.transpose_middle = Flag("transposeMiddle");
    return Give(result);
  }

 private:
  Term Add(Step step) {
    formula_.expression.steps.push_back(step);
    return {&formula_.expression, static_cast<uint32_t>(formula_.expression.steps.size() - 1)};
  }

  const NumericAttributes& attributes_;
  Formula formula_;
};

}  // namespace ortboost::elementwise
