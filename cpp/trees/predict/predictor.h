#pragma once

#include <atomic>
#include <memory>

#include "core/executor.h"
#include "trees/encode/table.h"
#include "trees/model/matrix.h"
#include "trees/model/model.h"
#include "trees/predict/method.h"
#include "trees/predict/outputs.h"

namespace ortboost::trees {

class BlockPredictor;
class Encoder;

// What an input must satisfy, on any device.
void RequireInputType(const Model& model, DType input_type);
void RequireColumns(size_t features, size_t columns);

// A model packed for one type of input. Runs may overlap. It keeps the model's own trees in memory
// only for the oracle.
class Predictor {
 public:
  // `input_type` is that of the matrices. For tables, it is what their numbers are converted to.
  Predictor(const Model& model, DType input_type, Method method = Method::kAutomatic);
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  // Both throw if columns are missing, or if a cell holds what the model refuses.
  void Run(const Matrix& input, const Outputs& outputs, const Executor& executor,
           const Request& request = {}) const;
  void Run(const Table& input, const Outputs& outputs, const Executor& executor,
           const Request& request = {}) const;

  const HeadWidths& widths() const { return widths_; }

 private:
  // `features_of(first, rows)` gives the features of a block of at most `max_block_rows` rows.
  template <class FeaturesOf>
  void RunInBlocks(size_t rows, size_t max_block_rows, FeaturesOf features_of,
                   const Outputs& outputs, const Executor& executor, const Request& request) const;

  HeadWidths widths_;
  size_t column_count_;
  bool matrix_holds_features_;
  std::unique_ptr<const Encoder> encoder_;
  std::unique_ptr<const BlockPredictor> blocks_;
  // All that a run may change: see CountingExecutor.
  std::unique_ptr<std::atomic<size_t>> threads_seen_ = std::make_unique<std::atomic<size_t>>(1);
};

}  // namespace ortboost::trees
