#include "elementwise/plan.h"

#include "core/broadcast.h"
#include "core/error.h"

namespace ortboost::elementwise {
namespace {

template <class AnyShape>
void TransposeMiddle(AnyShape& shape) {
  Require(shape.size() == 4, "transposeMiddle needs a result of rank 4, not ", shape.size());
  std::swap(shape[1], shape[2]);
}

}  // namespace

Plan::Plan(const Formula& formula)
    : input_count_(formula.expression.input_types.size()),
      inputs_of_outputs_(InputsOfOutputs(formula.expression)),
      transpose_middle_(formula.transpose_middle) {}

Shape Plan::LoopShape(size_t output, std::span<const TensorView> inputs) const {
  Shape loop;
  for (size_t i = 0; i < input_count_; ++i) {
    if (inputs_of_outputs_[output] >> i & 1) BroadcastInto(loop, inputs[i].shape);
  }
  RequireOutputShape(loop);
  return loop;
}

Shape Plan::OutputShape(Shape loop) const {
  if (transpose_middle_) TransposeMiddle(loop);
  return loop;
}

std::vector<SymbolicShape> Plan::InferShapes(std::span<const SymbolicShape> inputs) const {
  Require(inputs.size() == input_count_, "the node must have ", input_count_, " inputs, not ",
          inputs.size());
  std::vector<SymbolicShape> shapes;
  for (const uint32_t used : inputs_of_outputs_) {
    SymbolicShape& shape = shapes.emplace_back();
    for (size_t i = 0; i < input_count_; ++i) {
      if (used >> i & 1) shape = Broadcast(shape, inputs[i]);
    }
    if (transpose_middle_) TransposeMiddle(shape);
  }
  return shapes;
}

}  // namespace ortboost::elementwise
