#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "core/dtype.h"

namespace ortboost::trees {

// Rows of float32, float64, int32 or int64. Strides count elements.
struct Matrix {
  const void* data;
  DType type;
  size_t rows, columns;
  ptrdiff_t row_stride, column_stride;
  size_t rows_after = 0;  // In the matrix that this is a part of.

  // Calls `body` with a typed pointer to the first element.
  template <class Body>
  void Visit(Body body) const {
    if (type == DType::kFloat32) return body(static_cast<const float*>(data));
    if (type == DType::kFloat64) return body(static_cast<const double*>(data));
    if (type == DType::kInt32) return body(static_cast<const int32_t*>(data));
    return body(static_cast<const int64_t*>(data));
  }

  // The same, but compiled only for the types that may be compared as Real.
  template <class Real, class Body>
  void VisitAs(Body body) const {
    Visit([&]<class Value>(const Value* values) {
      if constexpr (std::is_same_v<Value, double> || std::is_same_v<Real, float>) body(values);
    });
  }

  // One cell, which is rounded to float32 if `rounds` is set.
  double At(size_t row, size_t column, bool rounds) const {
    double cell = 0;
    Visit([&](const auto* values) {
      const auto value = values[ptrdiff_t(row) * row_stride + ptrdiff_t(column) * column_stride];
      cell = rounds ? static_cast<float>(value) : static_cast<double>(value);
    });
    return cell;
  }

  Matrix Rows(size_t first, size_t count) const {
    Matrix part = *this;
    part.rows = count;
    part.rows_after += rows - first - count;
    Visit([&](const auto* values) { part.data = values + ptrdiff_t(first) * row_stride; });
    return part;
  }

  // The bytes of as many rows again, or of those that are left. Empty unless they are contiguous.
  std::span<const std::byte> NextRows() const {
    std::span<const std::byte> bytes;
    if (column_stride != 1 || row_stride != ptrdiff_t(columns)) return bytes;
    Visit([&](const auto* values) {
      const size_t count = std::min(rows, rows_after) * columns;
      bytes = std::as_bytes(std::span(values + rows * columns, count));
    });
    return bytes;
  }
};

}  // namespace ortboost::trees
