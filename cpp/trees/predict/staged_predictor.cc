#include <algorithm>

#include "simd/scratch.h"
#include "trees/predict/block_predictor.h"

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
      : last_(make(model, /*input_is_float64=*/true)),
        input_features_(model.columns().CountFeatures()),
        all_features_(model.feature_count()),
        carried_(FindCarriedFeatures(model, input_features_)),
        max_rows_(RowsThatFit(2 * all_features_ * sizeof(double), last_->max_rows())) {
    for (const Model& stage : model.stages()) {
      stages_.push_back({make(stage, input_is_float64 || !stages_.empty()), stage.widths().scores});
      max_rows_ = std::min(max_rows_, stages_.back().predictor->max_rows());
    }
  }

  size_t max_rows() const override { return max_rows_; }

  void Predict(const Matrix& input, const Outputs& outputs, const Request& request) const override {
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
      predictor->Predict(is_first ? input : features, {scores, DType::kFloat64, nullptr}, {});
      for (size_t i = 0; i < width; ++i, ++next) {
        for (size_t row = 0; row < rows; ++row) cells[next * rows + row] = scores[row * width + i];
      }
    }
    last_->Predict(features, outputs, request);
  }

 private:
  struct Stage {
    std::unique_ptr<BlockPredictor> predictor;
    size_t width;
  };

  std::vector<Stage> stages_;
  std::unique_ptr<BlockPredictor> last_;
  size_t input_features_, all_features_;
  std::vector<uint32_t> carried_;
  size_t max_rows_;
};

}  // namespace

std::unique_ptr<BlockPredictor> MakeWithStages(const Model& model, bool input_is_float64,
                                               const PredictorMaker& make) {
  if (model.stages().empty()) return make(model, input_is_float64);
  return std::make_unique<StagedPredictor>(model, input_is_float64, make);
}

}  // namespace ortboost::trees
