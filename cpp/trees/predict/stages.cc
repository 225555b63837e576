#include "trees/predict/stages.h"

#include <algorithm>

#include "simd/scratch.h"

namespace ortboost::trees {
namespace {

// The features below `count` that anything after the first stage reads.
std::vector<uint32_t> FindCarriedFeatures(const Model& model, size_t count) {
  std::vector<bool> is_read(model.feature_count());
  const std::vector<const Forest*> forests = model.AllForests();
  for (const Forest* forest : std::span(forests).subspan(model.stages()[0].forests().size())) {
    for (const Split& split : forest->splits) is_read[split.feature] = true;
    for (const auto& term : forest->linear.terms.items) is_read[term.feature] = true;
  }
  std::vector<uint32_t> features;
  for (uint32_t feature = 0; feature < count; ++feature) {
    if (is_read[feature]) features.push_back(feature);
  }
  return features;
}

class StagedPredictor final : public BlockPredictor {
 public:
  StagedPredictor(const Model& model, bool input_is_float64, const PredictorMaker& make)
      : stages_(model, input_is_float64, make), last_(make(model, /*input_is_float64=*/true)) {}

  size_t max_rows() const override { return std::min(stages_.max_rows(), last_->max_rows()); }
  double Cost(size_t rows) const override { return stages_.Cost(rows) + last_->Cost(rows); }

  void Predict(const Matrix& input, const Outputs& outputs, const Request& request,
               const Executor& executor) const override {
    last_->Predict(stages_.Extend(input, executor), outputs, request, executor);
  }

 private:
  Stages stages_;
  std::unique_ptr<BlockPredictor> last_;
};

}  // namespace

Stages::Stages(const Model& model, bool input_is_float64, const PredictorMaker& make)
    : input_features_(model.columns().CountFeatures()),
      all_features_(model.feature_count()),
      carried_(FindCarriedFeatures(model, input_features_)),
      max_rows_(RowsThatFit(2 * all_features_ * sizeof(double), SIZE_MAX)) {
  for (const Model& stage : model.stages()) {
    stages_.push_back({make(stage, input_is_float64 || !stages_.empty()), stage.widths().scores});
    max_rows_ = std::min(max_rows_, stages_.back().predictor->max_rows());
  }
}

double Stages::Cost(size_t rows) const {
  double cost = 0;
  for (const Stage& stage : stages_) cost += stage.predictor->Cost(rows);
  return cost;
}

Matrix Stages::Extend(const Matrix& input, const Executor& executor) const {
  thread_local simd::Scratch scratch;
  const size_t rows = input.rows, size = all_features_ * rows;
  // Feature after feature, and then room for one stage's scores, row after row.
  double* const cells = scratch.Reserve<double>(2 * size);
  double* const scores = cells + size;
  const Matrix features{cells, DType::kFloat64, rows, all_features_, 1, ptrdiff_t(rows)};
  for (const uint32_t feature : carried_) {
    for (size_t row = 0; row < rows; ++row) {
      cells[feature * rows + row] = input.At(row, feature, /*rounds=*/false);
    }
  }

  size_t next = input_features_;
  for (const auto& [predictor, width] : stages_) {
    const bool is_first = next == input_features_;
    predictor->Predict(is_first ? input : features, {scores, DType::kFloat64, nullptr}, {},
                       executor);
    for (size_t i = 0; i < width; ++i, ++next) {
      for (size_t row = 0; row < rows; ++row) cells[next * rows + row] = scores[row * width + i];
    }
  }
  return features;
}

std::unique_ptr<BlockPredictor> MakeWithStages(const Model& model, bool input_is_float64,
                                               const PredictorMaker& make) {
  if (model.stages().empty()) return make(model, input_is_float64);
  return std::make_unique<StagedPredictor>(model, input_is_float64, make);
}

}  // namespace ortboost::trees
