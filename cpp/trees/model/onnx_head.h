// The few heads that ONNX's tree operators and forest format 1 can describe.
#pragma once

#include <optional>

#include "trees/model/model.h"

namespace ortboost::trees {

// The numbers of both enums are stored in files, and those of Transform follow ai.onnx.ml 5.
enum class Transform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };
enum class ScoreForm : uint8_t {
  kRegression,
  kPerClass,     // A value per class. The label is that of the first largest.
  kProbability,  // One value s gives the scores [1-s, s], and the second label if s > 0.5.
  kMargin,       // One value s gives the scores [-s, s], and the second label if s > 0.
};

// The totals are averaged over the trees, gain the base values, take their form, and are
// transformed, in that order.
struct OnnxHead {
  bool averages = false;
  std::vector<double> base_values = {};  // None, or one per output.
  ScoreForm form = ScoreForm::kRegression;
  std::vector<int64_t> labels = {};  // One per class, and none for a regressor.
  Transform transform = Transform::kNone;
};

// ONNX and format 1 give one code for both the aggregate and the average: 0 is an average, and the
// others are those of Aggregate.
uint8_t AggregateCode(const Forest& forest, const OnnxHead& head);
void SetAggregate(uint8_t code, Forest& forest, OnnxHead& head);

// The steps that do what `head` does to the totals of `forest`.
Head ToSteps(const OnnxHead& head, const Forest& forest);

// The model of one arranged forest.
Model BuildModel(Forest forest, const OnnxHead& head);

// The inverse of BuildModel. It is empty unless one of ONNX's tree operators can say all that the
// model holds, in which case so can format 1.
std::optional<OnnxHead> AsOnnxHead(const Model& model);

}  // namespace ortboost::trees
