// The CPU kernels. Their arguments have passed the checks of plan.h.
#pragma once

#include "layout/plan.h"

namespace ortboost::layout {

void Rotate(const TensorView& x, size_t half_width, Side side, void* out, const Executor& executor);

// `constants` holds the values below, on and above the diagonal.
void FillTriangles(const Shape& shape, const TensorView& constants, void* out,
                   const Executor& executor);

// From float32 to float16, or the other way.
void TransposeAndCast(const TensorView& x, void* out, const Executor& executor);

}  // namespace ortboost::layout
