#include "layout/plan.h"

#include "core/arguments.h"
#include "core/error.h"

namespace ortboost::layout {

Side ReadSide(const Attributes& attributes) {
  return static_cast<Side>(ReadChoice(attributes, "side", {"left", "right"}));
}

size_t RotaryHalfWidth(const Shape& x, const TensorView& splits) {
  Require(!x.empty() && x.back() % 2 == 0, "the last dimension must be even, but the shape is ", x);
  const int64_t half = x.back() / 2;
  if (splits.type != DType::kAny) {
    Require(splits.shape.size() == 1 && splits.shape[0] == 2,
            "'splits' must have the shape [2], not ", splits.shape);
    const auto sizes = splits.Elements<int64_t>();
    Require(sizes[0] == half && sizes[1] == half, "'splits' must be the two halves [", half, ", ",
            half, "], not [", sizes[0], ", ", sizes[1], "]");
  }
  return half;
}

Shape TriMatrixShape(const TensorView& shape, const Shape& constants) {
  Shape result = ReadShapeInput(shape);
  Require(result.size() == 2, "'shape' must give rows and columns, not ", result);
  Require(constants == Shape{3}, "'cst' must have the shape [3], not ", constants);
  return result;
}

Shape TransposedShape(const Shape& x) {
  Require(x.size() == 2, "the input must have rank 2, but its shape is ", x);
  return {x[1], x[0]};
}

}  // namespace ortboost::layout
