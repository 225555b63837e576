// A block of rows as keys, holding only the columns that a kernel reads.
#pragma once

#include "trees/kernels/common/keys.h"
#include "trees/model/matrix.h"

namespace ortboost::trees {

// A tile is a run of groups of this many rows. Inside a group, each column's keys are adjacent.
inline constexpr size_t kGroupRows = 16;

constexpr size_t TileSize(size_t rows, size_t columns) {
  return (rows + kGroupRows - 1) / kGroupRows * kGroupRows * columns;
}

// Writes column c of group g at tile + g * group_stride + c * kGroupRows. The last group is padded
// with copies of the last row.
template <class Real>
void FillTile(const Matrix& input, std::span<const Column<Real>> columns, Key<Real>* tile,
              size_t group_stride);

// The same with unsigned keys.
template <class Real>
void FillUnsignedTile(const Matrix& input, std::span<const Column<Real>> columns,
                      UnsignedKey<Real>* tile, size_t group_stride);

}  // namespace ortboost::trees
