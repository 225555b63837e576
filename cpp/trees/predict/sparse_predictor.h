#pragma once

#include "trees/encode/hash_index.h"
#include "trees/predict/predictor.h"

namespace ortboost::trees {

// A matrix in the compressed sparse row layout. Row r has the entries from starts[r] up to
// starts[r + 1], and no column twice.
struct SparseRows {
  ColumnView starts;           // rows + 1 integers.
  ColumnView columns, values;  // One for each entry.
  size_t rows, entries;
  double absent;  // What a cell without an entry holds: 0 or NaN.
};

// Runs a model on sparse rows. Each block of rows is spread over only the columns that the model
// uses, so neither time nor memory follows the width of the matrix.
class SparsePredictor {
 public:
  // `input_type` is float32 or float64, and is what the values are converted to.
  SparsePredictor(const Model& model, DType input_type);

  // Throws if the entries are out of range, or hold what the model refuses.
  void Run(const SparseRows& input, const Outputs& outputs, const Executor& executor,
           const Request& request = {}) const;

  const HeadWidths& widths() const { return predictor_.widths(); }

 private:
  template <class Real>
  Matrix Spread(const SparseRows& input, size_t first, size_t rows) const;

  DType input_type_;
  std::vector<uint32_t> used_;
  HashIndex place_of_column_;
  std::vector<bool> refuses_missing_;  // By column, if the model declares its columns.
  bool matrix_holds_features_;
  Predictor predictor_;
};

}  // namespace ortboost::trees
