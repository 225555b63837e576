// Writes a trainer's link and labels as a head, and the notes that say what its `predict` returns.
#pragma once

#include <numeric>
#include <utility>

#include "trees/model/model.h"
#include "trees/trainers/options.h"

namespace ortboost::trees {

// The classes 0 to `count` - 1.
inline Classes NumberedClasses(size_t count) {
  Classes classes{.labels = std::vector<int64_t>(count)};
  std::iota(classes.labels.begin(), classes.labels.end(), 0);
  return classes;
}

// What the trainer's own `predict` returns.
enum class Prediction : uint8_t {
  kScores,
  kSecondScore,  // Of two classes.
  kMargins,
  kLabels,
  kLabelsAsColumn,  // In the shape [rows, 1].
};

class HeadBuilder {
 public:
  HeadBuilder(ModelParts& parts, uint32_t totals, Precision precision)
      : parts_(parts), head_(parts.head), width_(totals), precision_(precision) {}

  uint32_t width() const { return width_; }

  // Adds a step on all values, or on those from `first` on.
  void Apply(Operation operation, std::vector<double> numbers = {}, uint32_t first = 0) {
    if (first >= width_) return;
    head_.steps.push_back({operation, precision_, first, width_ - first, std::move(numbers)});
  }

  void Combine(std::span<const double> constants, std::span<const Contribution> contributions) {
    head_.steps.push_back(CombineStep(precision_, constants, contributions));
    width_ = uint32_t(constants.size());
  }

  // Turns the one probability p into [1 - p, p].
  void MakeTwoClasses() {
    head_.steps.push_back(TwoClassStep(precision_, 1));
    width_ = 2;
  }

  // The steps so far give what SHAP values explain, and the margins.
  void MarkExplained() { head_.explained_steps = uint32_t(head_.steps.size()); }
  void MarkMargins() { head_.margin_steps = uint32_t(head_.steps.size()); }

  void LabelLargest(const Classes& classes) {
    Label({Operation::kLabelLargest, precision_, 0, width_}, classes, width_);
  }

  // Gives each value a label of its own.
  void LabelEachAbove(double threshold, const Classes& classes) {
    for (uint32_t i = 0; i < width_; ++i) {
      Label({Operation::kLabelAbove, precision_, i, 1, {threshold}}, classes, 2);
    }
  }

  void Finish(Prediction prediction) {
    using enum Prediction;
    head_.scores_are_vector = width_ == 1;
    auto& notes = parts_.notes;
    notes.emplace("predict",
                  prediction == kLabels || prediction == kLabelsAsColumn ? "labels" : "scores");
    if (prediction == kSecondScore) notes.emplace("predict_part", "second_score");
    if (prediction == kMargins) notes.emplace("predict_part", "margins");
    if (prediction == kLabelsAsColumn) notes.emplace("labels_are_column", "1");
    notes.emplace("probabilities", has_labels_ ? "1" : "0");
    notes.emplace("score_dtype", precision_ == Precision::kFloat32 ? "float32" : "float64");
  }

 private:
  void Label(Step step, const Classes& classes, size_t count) {
    Require(classes.labels.size() == count, "it has ", classes.labels.size(), " labels for ", count,
            " classes");
    step.integers = classes.labels;
    head_.steps.push_back(std::move(step));
    head_.label_type = classes.type;
    head_.class_names = classes.names;
    has_labels_ = true;
  }

  ModelParts& parts_;
  Head& head_;
  uint32_t width_;
  Precision precision_;
  bool has_labels_ = false;
};

}  // namespace ortboost::trees
