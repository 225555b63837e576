// Reading the cells of a column. None of these looks into its dictionary.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <optional>
#include <string_view>

#include "trees/encode/table.h"

namespace ortboost::trees {

inline ptrdiff_t CellOf(const ColumnView& column, size_t row) {
  return ptrdiff_t(column.offset) + ptrdiff_t(row) * column.stride;
}

inline bool BitAt(const void* bits, ptrdiff_t index) {
  return static_cast<const uint8_t*>(bits)[index / 8] >> (index % 8) & 1;
}

inline bool IsNull(const ColumnView& column, size_t row) {
  return column.validity && !BitAt(column.validity, CellOf(column, row));
}

// Calls `visit` with each i below `count` for which row `first + i` is null.
template <class Visit>
void ForEachNull(const ColumnView& column, size_t first, size_t count, Visit visit) {
  if (!column.validity) return;
  for (size_t i = 0; i < count;) {
    const ptrdiff_t cell = CellOf(column, first + i);
    if (column.stride != 1 || cell % 8 != 0 || count - i < 64) {
      if (IsNull(column, first + i)) visit(i);
      ++i;
      continue;
    }
    static_assert(std::endian::native == std::endian::little);
    uint64_t present = 0;
    std::memcpy(&present, column.validity + cell / 8, sizeof present);
    for (uint64_t nulls = ~present; nulls; nulls &= nulls - 1) visit(i + std::countr_zero(nulls));
    i += 64;
  }
}

// Reads `count` rows from `first` on, of a column that is not text. Missing cells get `missing`.
template <class Number>
void ReadNumbers(const ColumnView& column, size_t first, size_t count, Number* out,
                 Number missing = std::numeric_limits<Number>::quiet_NaN()) {
  const auto read = [&]<class Cell>(Cell) {
    const Cell* cells = static_cast<const Cell*>(column.data) + CellOf(column, first);
    if (column.stride == 1) {  // A loop of its own, which the compiler vectorises.
      for (size_t i = 0; i < count; ++i) out[i] = static_cast<Number>(cells[i]);
    } else {
      const ptrdiff_t stride = column.stride;
      for (size_t i = 0; i < count; ++i) out[i] = static_cast<Number>(cells[ptrdiff_t(i) * stride]);
    }
  };
  switch (column.type) {
      // clang-format off
    case CellType::kFloat32: read(float{}); break;
    case CellType::kFloat64: read(double{}); break;
    case CellType::kInt8: read(int8_t{}); break;
    case CellType::kInt16: read(int16_t{}); break;
    case CellType::kInt32: read(int32_t{}); break;
    case CellType::kInt64: read(int64_t{}); break;
    case CellType::kUint8: read(uint8_t{}); break;
    case CellType::kUint16: read(uint16_t{}); break;
    case CellType::kUint32: read(uint32_t{}); break;
    case CellType::kUint64: read(uint64_t{}); break;
    // clang-format on
    case CellType::kBit:
      for (size_t i = 0; i < count; ++i) out[i] = BitAt(column.data, CellOf(column, first + i));
      break;
    default:
      std::fill_n(out, count, missing);
  }
  ForEachNull(column, first, count, [&](size_t i) { out[i] = missing; });
}

// One cell of a column of text, or nothing if it is missing.
inline std::optional<std::string_view> TextAt(const ColumnView& column, size_t row) {
  if (IsNull(column, row)) return std::nullopt;
  const ptrdiff_t cell = CellOf(column, row);
  const auto between = [&](const auto* offsets) {
    return std::string_view(column.buffers[0] + offsets[cell], offsets[cell + 1] - offsets[cell]);
  };
  if (column.type == CellType::kText32) return between(static_cast<const int32_t*>(column.data));
  if (column.type == CellType::kText64) return between(static_cast<const int64_t*>(column.data));
  if (column.type == CellType::kTextStringView) {
    const std::string_view text = static_cast<const std::string_view*>(column.data)[cell];
    return text.data() ? std::optional(text) : std::nullopt;
  }
  // A short text follows its length. A longer one has a prefix there, and then its place.
  struct {
    uint32_t length, prefix, buffer, offset;
  } view;
  const char* bytes = static_cast<const char*>(column.data) + cell * sizeof view;
  std::memcpy(&view, bytes, sizeof view);
  const bool is_inline = view.length <= sizeof view - sizeof view.length;
  return std::string_view(
      is_inline ? bytes + sizeof view.length : column.buffers[view.buffer] + view.offset,
      view.length);
}

}  // namespace ortboost::trees
