// Columns of any type, read where they lie. The layouts are those of Apache Arrow, and a stride
// makes them cover NumPy's arrays too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ortboost::trees {

enum class CellType : uint8_t {
  kFloat32,
  kFloat64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,  // NumPy's booleans too.
  kUint16,
  kUint32,
  kUint64,
  kBit,      // Arrow's booleans.
  kMissing,  // Every cell is missing, and there is no data.
  // Such as dates. It is an error only if the model uses the column. `data` is a C string that says
  // what the cells are.
  kUnreadable,

  // UTF-8. In these two, `data` has an offset into buffers[0] for each cell, and one for the end.
  kText32,
  kText64,
  kTextArrowView,   // Arrow's 16-byte views, of which the long ones point into `buffers`.
  kTextStringView,  // A std::string_view for each cell. One with a null pointer is missing.
};

constexpr bool IsText(CellType type) { return type >= CellType::kText32; }

// Whether float32 cannot hold every number of this type.
constexpr bool NeedsFloat64(CellType type) {
  using enum CellType;
  return type == kFloat64 || type == kInt32 || type == kInt64 || type == kUint32 || type == kUint64;
}

struct ColumnView {
  CellType type = CellType::kMissing;
  const void* data = nullptr;
  // Row r is cell offset + r * stride. Both count cells, not bytes.
  ptrdiff_t stride = 1;
  size_t offset = 0;
  // If it is not null, the cells whose bit is clear here are missing.
  const uint8_t* validity = nullptr;
  const char* const* buffers = nullptr;
  // If it is not null, the cells are integers that index its rows. A negative one is missing.
  const ColumnView* dictionary = nullptr;
  size_t dictionary_rows = 0;
  // Some texts were integers. Only a hashed column takes 7 and "7" for the same category.
  bool has_spelt_integers = false;
};

// The view that holds a column's values, and not indices to them.
constexpr ColumnView ValuesOf(const ColumnView& column) {
  return column.dictionary ? *column.dictionary : column;
}

struct Table {
  std::span<const ColumnView> columns;  // In the order of the model's.
  size_t rows;
  bool is_bare_matrix = false;  // See InputColumn::matrix_holds_codes.
  size_t first_row = 0;         // What errors call row 0, if this is a part of a larger table.
};

}  // namespace ortboost::trees
