// There are two SHAP kernels. One has a block's rows in the vector lanes, and the other one row's
// quadrature points. They round the same numbers in the same order, so they give the same bits.
#pragma once

#include "trees/explain/plan.h"
#include "trees/model/matrix.h"

namespace ortboost::trees {

// Where SHAP values go: [rows, outputs, columns + 1] of float32 or float64, which is row-major.
struct ShapValues {
  void* data;
  DType type;
  size_t outputs, columns;

  // The same array from some row and output on.
  ShapValues From(size_t row, size_t output) const {
    const size_t offset = (row * outputs + output) * (columns + 1) * SizeOf(type);
    return {static_cast<std::byte*>(data) + offset, type, outputs, columns};
  }
};

// Writes the first outputs of `values`, one for each plan, for at most kBlockRows rows.
void ExplainBlock(std::span<const OutputPlan> plans, const PlanColumns& columns,
                  const Matrix& features, const ShapValues& values);

// Adds one tree's credits for a whole block to `slots`, each of which has kBlockRows numbers.
void CreditBlock(const SoftTree& tree, const RowMask* masks, float* slots);

}  // namespace ortboost::trees
