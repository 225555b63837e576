#pragma once

#include "trees/predict/block_predictor.h"

namespace ortboost::trees {

// Runs a model's stages, whose scores are further features for its own forests.
class Stages {
 public:
  // The model must have stages. `make` gives the predictor of each.
  Stages(const Model& model, bool input_is_float64, const PredictorMaker& make);

  // The most rows that a block may have.
  size_t max_rows() const { return max_rows_; }

  double Cost(size_t rows) const;

  // The block's features and then the stages' scores, in float64. They stay valid until the calling
  // thread asks for others, and those that no later tree reads are undefined.
  Matrix Extend(const Matrix& input, const Executor& executor = SerialExecutor()) const;

 private:
  struct Stage {
    std::unique_ptr<BlockPredictor> predictor;
    size_t width;
  };

  std::vector<Stage> stages_;
  size_t input_features_, all_features_;
  std::vector<uint32_t> carried_;
  size_t max_rows_;
};

}  // namespace ortboost::trees
