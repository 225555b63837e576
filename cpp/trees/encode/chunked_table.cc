#include "trees/encode/chunked_table.h"

#include <algorithm>

#include "core/error.h"
#include "trees/encode/cells.h"

namespace ortboost::trees {
namespace {

std::vector<size_t> FindBounds(std::span<const ChunkedColumn* const> columns) {
  const size_t rows = columns.empty() ? 0 : columns[0]->CountRows();
  std::vector<size_t> bounds = {0};
  for (const ChunkedColumn* column : columns) {
    size_t end = 0;
    for (const ChunkedColumn::Chunk& chunk : column->chunks) {
      end += chunk.rows;
      if (end < rows) bounds.push_back(end);
    }
    Require(end == rows, "the columns have different lengths, such as ", rows, " and ", end);
  }
  std::ranges::sort(bounds);
  bounds.erase(std::unique(bounds.begin(), bounds.end()), bounds.end());
  bounds.push_back(rows);
  return bounds;
}

}  // namespace

size_t ChunkedColumn::CountRows() const {
  size_t rows = 0;
  for (const Chunk& chunk : chunks) rows += chunk.rows;
  return rows;
}

ChunkedTable::ChunkedTable(std::span<const ChunkedColumn* const> columns)
    : width_(columns.size()), bounds_(FindBounds(columns)) {
  cells_.resize(part_count() * width_);
  owners_.reserve(width_);
  for (size_t i = 0; i < width_; ++i) {
    owners_.push_back(columns[i]->owner);
    size_t part = 0, first_row = 0;
    for (const auto& [cells, chunk_rows] : columns[i]->chunks) {
      for (; part < part_count() && bounds_[part + 1] <= first_row + chunk_rows; ++part) {
        ColumnView& piece = cells_[part * width_ + i];
        piece = cells;
        piece.offset += (bounds_[part] - first_row) * size_t(cells.stride);
      }
      first_row += chunk_rows;
    }
  }
}

ChunkedTable::ChunkedTable(std::vector<ColumnView> columns, size_t rows,
                           std::shared_ptr<const void> owner)
    : width_(columns.size()),
      cells_(std::move(columns)),
      bounds_{0, rows},
      owners_{std::move(owner)} {}

Table ChunkedTable::Part(size_t index) const {
  return {.columns = std::span(cells_).subspan(index * width_, width_),
          .rows = bounds_[index + 1] - bounds_[index],
          .first_row = bounds_[index]};
}

void ChunkedTable::CopyNumbers(double* out) const {
  for (size_t index = 0; index < part_count(); ++index) {
    const Table part = Part(index);
    for (size_t column = 0; column < width_; ++column) {
      const ColumnView& cells = part.columns[column];
      const CellType type = ValuesOf(cells).type;
      Require(!IsText(type) && type != CellType::kUnreadable, "column ", column,
              " must hold numbers");
      const std::span numbers(out + column * rows() + part.first_row, part.rows);
      ReadNumbers(cells, 0, part.rows, numbers.data());
      if (!cells.dictionary) continue;
      for (double& number : numbers) {
        const bool is_entry = number >= 0 && number < double(cells.dictionary_rows);
        const size_t entry = is_entry ? size_t(number) : 0;
        ReadNumbers(is_entry ? *cells.dictionary : ColumnView(), entry, 1, &number);
      }
    }
  }
}

}  // namespace ortboost::trees
