// Columns that come in chunks, as Arrow's do, and that keep their memory alive.
#pragma once

#include <memory>
#include <vector>

#include "trees/encode/table.h"

namespace ortboost::trees {

struct ChunkedColumn {
  struct Chunk {
    ColumnView cells;
    size_t rows;
  };

  std::vector<Chunk> chunks;
  std::shared_ptr<const void> owner;  // Of all that the chunks point to.

  size_t CountRows() const;
};

// Cuts columns into Tables wherever one of them starts a new chunk. Columns with chunks of
// [5] and of [2, 3] rows give two parts, of 2 and 3 rows. No cell is copied.
class ChunkedTable {
 public:
  // Throws unless the columns have equally many rows.
  explicit ChunkedTable(std::span<const ChunkedColumn* const> columns);
  // A table of one part.
  ChunkedTable(std::vector<ColumnView> columns, size_t rows, std::shared_ptr<const void> owner);

  size_t rows() const { return bounds_.back(); }
  size_t width() const { return width_; }
  // A table without rows has one part too, which tells the types of its columns.
  size_t part_count() const { return bounds_.size() - 1; }
  Table Part(size_t index) const;

  // Writes column after column, with NaN for a missing cell and a category's value in the place of
  // its code. Throws unless all are numbers.
  void CopyNumbers(double* out) const;

 private:
  size_t width_;
  std::vector<ColumnView> cells_;  // Part after part.
  std::vector<size_t> bounds_;     // The first row of each part, and then the number of rows.
  std::vector<std::shared_ptr<const void>> owners_;
};

}  // namespace ortboost::trees
