// The shapes of an element-wise node, on any device.
#pragma once

#include <optional>

#include "core/symbolic_shape.h"
#include "core/tensor.h"
#include "elementwise/expression.h"

namespace ortboost::elementwise {

// Which of kNamedFormulas a node asks for, and with which attributes.
struct NamedChoice {
  size_t index;
  bool is_inverted = false;
  float attribute = 0;
};

// What a node computes.
struct Formula {
  Expression expression;
  // Transpose each result, of rank 4, by [0, 2, 1, 3].
  bool transpose_middle = false;
  // Where the expression came from, unless the node stores its own.
  std::optional<NamedChoice> named = std::nullopt;
};

class Plan {
 public:
  explicit Plan(const Formula& formula);

  // The shape that an output's inputs broadcast to. Throws if there is none that it may have.
  Shape LoopShape(size_t output, std::span<const TensorView> inputs) const;
  Shape OutputShape(Shape loop) const;
  // The outputs' shapes while the model loads.
  std::vector<SymbolicShape> InferShapes(std::span<const SymbolicShape> inputs) const;

  bool transpose_middle() const { return transpose_middle_; }

 private:
  size_t input_count_;
  std::vector<uint32_t> inputs_of_outputs_;
  bool transpose_middle_;
};

}  // namespace ortboost::elementwise
