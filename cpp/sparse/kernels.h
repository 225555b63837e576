#pragma once

#include "core/operator.h"
#include "core/packed_matrix.h"

namespace ortboost::sparse {

// Packs the node's float32 matrix into its output.
void Pack(const TensorView& dense, const RunContext& context);

// Writes the elements from `begin` up to `end` in row-major order, with `absent` where none is
// stored.
void Unpack(const PackedMatrix& matrix, size_t begin, size_t end, float absent, float* out);

}  // namespace ortboost::sparse
