#pragma once

#include <functional>
#include <memory>

#include "core/executor.h"
#include "trees/model/matrix.h"
#include "trees/model/model.h"
#include "trees/predict/method.h"
#include "trees/predict/outputs.h"

namespace ortboost::trees {

// Takes one block of rows from its features to its outputs.
class BlockPredictor {
 public:
  virtual ~BlockPredictor() = default;

  // The pointers of `outputs` and `request` are those of the block's first row. The executor's
  // threads may share the trees.
  virtual void Predict(const Matrix& features, const Outputs& outputs, const Request& request,
                       const Executor& executor) const = 0;

  // The most rows that a block may have.
  virtual size_t max_rows() const = 0;

  // What a block of this many rows is expected to cost: see costs.h.
  virtual double Cost(size_t rows) const = 0;
};

// Runs the kernels, and then the head's steps.
std::unique_ptr<BlockPredictor> MakePackedPredictor(const Model& model, bool input_is_float64,
                                                    Method method);

// The definition of a prediction: one row, one tree and one comparison at a time, and then each
// step of the head by its textbook formula. It shares no code with the kernels. They must give the
// bits of its totals and of its arithmetic. Its exp and log are libm's, so links may differ in the
// last places.
std::unique_ptr<BlockPredictor> MakeOracle(const Model& model, bool input_is_float64);

// Both of those leave a model's stages out. This one runs them first, each with a predictor from
// `make`, which then gives the one for the model's own forests and head.
using PredictorMaker = std::function<std::unique_ptr<BlockPredictor>(const Model&, bool)>;
std::unique_ptr<BlockPredictor> MakeWithStages(const Model& model, bool input_is_float64,
                                               const PredictorMaker& make);

// The rows, up to `most`, of which a block's working memory stays in the cache.
size_t RowsThatFit(size_t bytes_per_row, size_t most);

}  // namespace ortboost::trees
