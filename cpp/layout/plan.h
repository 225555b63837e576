// The checks and shapes of the operators that move or fill elements, on any device.
#pragma once

#include "core/operator.h"

namespace ortboost::layout {

// Which half of Rotary's result is negated: the first for kRight, the second for kLeft.
enum class Side { kLeft, kRight };

Side ReadSide(const Attributes& attributes);

// Half of the last dimension. `splits` may be absent.
size_t RotaryHalfWidth(const Shape& x, const TensorView& splits);

Shape TriMatrixShape(const TensorView& shape, const Shape& constants);

Shape TransposedShape(const Shape& x);

}  // namespace ortboost::layout
