#include "trees/predict/sparse_predictor.h"

#include <array>
#include <cmath>

#include "core/error.h"
#include "simd/scratch.h"
#include "trees/encode/cells.h"
#include "trees/encode/encoder.h"
#include "trees/encode/used_columns.h"
#include "trees/kernels/sweep/sweep.h"
#include "trees/predict/block_predictor.h"

namespace ortboost::trees {
namespace {

// A matrix has at least one column, even for trees that have no split.
std::vector<uint32_t> ColumnsToKeep(const Model& model) {
  std::vector<uint32_t> used = FindUsedColumns(model);
  if (used.empty()) used.push_back(0);
  return used;
}

// Calls `visit(column, value)` for each entry of one row.
template <class Real, class Visit>
void ForEachEntry(const SparseRows& input, size_t row, Visit visit) {
  std::array<int64_t, 2> range;
  ReadNumbers(input.starts, row, 2, range.data());
  const auto [begin, end] = range;
  Require(0 <= begin && begin <= end && size_t(end) <= input.entries, "row ", row + 1,
          " of the sparse matrix is damaged: it has the entries from ", begin, " to ", end, " of ",
          input.entries);
  std::array<int64_t, 64> columns;
  std::array<Real, 64> values;
  for (auto first = size_t(begin); first < size_t(end); first += columns.size()) {
    const size_t count = std::min(columns.size(), size_t(end) - first);
    ReadNumbers(input.columns, first, count, columns.data());
    ReadNumbers(input.values, first, count, values.data());
    for (size_t i = 0; i < count; ++i) visit(uint64_t(columns[i]), values[i]);
  }
}

}  // namespace

SparsePredictor::SparsePredictor(const Model& model, DType input_type)
    : input_type_(input_type),
      used_(ColumnsToKeep(model)),
      place_of_column_(used_.size(), [&](size_t place) { return used_[place]; }),
      matrix_holds_features_(model.columns().MatrixHoldsFeatures()),
      predictor_(KeepColumns(model, used_), input_type) {
  for (const InputColumn& column : model.columns().inputs) {
    refuses_missing_.push_back(column.refuses_missing);
  }
}

void SparsePredictor::Run(const SparseRows& input, const Outputs& outputs, const Executor& executor,
                          const Request& request) const {
  const size_t block_rows = RowsThatFit(used_.size() * SizeOf(input_type_), kSweepRows);
  ParallelBlocks(executor, input.rows, block_rows, [&](size_t first, size_t end) {
    const Matrix block = input_type_ == DType::kFloat64 ? Spread<double>(input, first, end - first)
                                                        : Spread<float>(input, first, end - first);
    const auto [block_outputs, block_request] = FromRow(first, outputs, request, widths());
    if (matrix_holds_features_) {
      return predictor_.Run(block, block_outputs, SerialExecutor(), block_request);
    }
    const std::vector<ColumnView> columns = ColumnsOf(block);
    predictor_.Run(Table{columns, block.rows, /*is_bare_matrix=*/true, first}, block_outputs,
                   SerialExecutor(), block_request);
  });
}

template <class Real>
Matrix SparsePredictor::Spread(const SparseRows& input, size_t first, size_t rows) const {
  thread_local simd::Scratch scratch;
  const size_t width = used_.size();
  const size_t stride = PaddedRows(rows);
  Real* cells = scratch.Reserve<Real>(width * stride);
  std::fill_n(cells, width * stride, static_cast<Real>(input.absent));
  for (size_t row = 0; row < rows; ++row) {
    ForEachEntry<Real>(input, first + row, [&](uint64_t column, Real value) {
      if (std::isnan(value) && column < refuses_missing_.size() && refuses_missing_[column]) {
        Fail("row ", WithSeparators(first + row + 1), " of column ", column,
             " is missing, and the model takes no missing values there");
      }
      const size_t place = place_of_column_.Find(column);
      if (place < width) cells[place * stride + row] = value;
    });
  }
  return {cells, input_type_, rows, width, 1, ptrdiff_t(stride)};
}

}  // namespace ortboost::trees
