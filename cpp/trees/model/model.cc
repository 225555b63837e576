#include "trees/model/model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"

namespace ortboost::trees {
namespace {

double NarrowThreshold(Mode mode, double threshold) {
  if (mode == Mode::kLeq || mode == Mode::kGt) return RoundDown<float>(threshold);
  if (mode == Mode::kLt || mode == Mode::kGte) return RoundUp<float>(threshold);
  return IsFloat32(threshold) ? threshold : NAN;  // No float32 equals either of these.
}

std::vector<double> NarrowSet(Mode mode, std::span<const double> numbers) {
  std::vector<double> narrow;
  for (const double number : numbers) {
    if (mode == Mode::kMember) {
      if (IsFloat32(number)) narrow.push_back(number);
      continue;
    }
    // Two bounds that become equal had no float32 between them, so their range goes.
    const double bound = RoundDown<float>(number);
    if (!narrow.empty() && narrow.back() == bound) {
      narrow.pop_back();
    } else {
      narrow.push_back(bound);
    }
  }
  return narrow;
}

void NarrowThresholds(Forest& forest) {
  const Lists<double> wide_sets = std::exchange(forest.sets, {});
  for (Split& split : forest.splits) {
    if (UsesSet(split.mode)) {
      split.set = forest.AddSet(NarrowSet(split.mode, wide_sets[size_t(split.set)]));
    } else {
      split.threshold = NarrowThreshold(split.mode, split.threshold);
    }
  }
  forest.precisions.thresholds = Precision::kFloat32;
}

bool CanNarrowThresholds(const Forest& forest) {
  return forest.precisions.input == Precision::kFloat32 &&
         forest.precisions.thresholds == Precision::kFloat64 && !forest.NeedsFloat64Input();
}

// The fewest columns that hold the forest's features and players.
size_t CountColumns(const Forest& forest) {
  size_t columns = CountFeatures(forest);
  for (const uint32_t column : forest.covers.player_columns.items) {
    Require(column < kMaxFeatures, "a player names column ", column);
    columns = std::max(columns, size_t{column} + 1);
  }
  return columns;
}

void RequireFeaturesExist(const Columns& columns, size_t features, const Forest& forest) {
  if (columns.inputs.empty()) return;
  for (const uint32_t column : forest.covers.player_columns.items) {
    Require(column < columns.inputs.size(), "a player names column ", column, " of ",
            columns.inputs.size());
  }
  Require(CountFeatures(forest) <= features, "the trees read ", CountFeatures(forest),
          " features, but the model has ", features);
}

// Returns the number of features after the last stage.
size_t ValidateStages(const ModelParts& parts) {
  Require(parts.stages.empty() || !parts.columns.inputs.empty(), "stages need columns");
  size_t features = parts.columns.CountFeatures();
  for (const Model& stage : parts.stages) {
    Require(stage.columns().inputs.empty() && stage.widths().labels == 0,
            "a stage has neither columns nor labels");
    for (const Forest& forest : stage.forests()) {
      RequireFeaturesExist(parts.columns, features, forest);
    }
    features += stage.widths().scores;
    Require(features <= kMaxFeatures, "the stages give more than ", kMaxFeatures, " features");
  }
  return features;
}

}  // namespace

Model Model::Build(ModelParts parts) {
  Require(!parts.forests.empty() && parts.forests.size() <= kMaxForests, "a model has 1 to ",
          kMaxForests, " forests, not ", parts.forests.size());
  Validate(parts.columns);
  Model model;
  model.column_count_ = parts.columns.inputs.size();
  model.feature_count_ = ValidateStages(parts);
  size_t totals = 0;
  for (Forest& forest : parts.forests) {
    Validate(forest);
    RequireFeaturesExist(parts.columns, model.feature_count_, forest);
    if (CanNarrowThresholds(forest)) NarrowThresholds(forest);
    if (parts.columns.inputs.empty()) {
      model.column_count_ = std::max(model.column_count_, CountColumns(forest));
      model.feature_count_ = model.column_count_;
    }
    totals += forest.outputs;
  }
  Require(totals <= kMaxOutputs, "a model has at most ", kMaxOutputs, " targets, not ", totals);
  model.widths_ = Validate(parts.head, totals);
  Require(!parts.head.offsets_replace_start_values ||
              (parts.forests.size() == 1 && parts.forests[0].aggregate == Aggregate::kSum &&
               model.widths_.margins == totals),
          "offsets can replace the start values only of one forest whose sums are the margins");
  model.parts_ = std::make_shared<const ModelParts>(std::move(parts));
  return model;
}

std::vector<const Forest*> Model::AllForests() const {
  std::vector<const Forest*> all;
  for (const Model& stage : stages()) {
    for (const Forest& forest : stage.forests()) all.push_back(&forest);
  }
  for (const Forest& forest : forests()) all.push_back(&forest);
  return all;
}

bool Model::NeedsFloat64Input() const {
  return std::ranges::any_of(AllForests(), &Forest::NeedsFloat64Input);
}

bool Model::KeepsFloat64Input() const {
  const auto forest_does = [](const Forest& forest) {
    return forest.precisions.input == Precision::kOfInput ||
           forest.precisions.sums == Precision::kOfInput;
  };
  const auto step_does = [](const Step& step) { return step.precision == Precision::kOfInput; };
  return std::ranges::any_of(forests(), forest_does) ||
         std::ranges::any_of(head().steps, step_does) ||
         std::ranges::any_of(stages(), &Model::KeepsFloat64Input);
}

bool Model::HasGpuKernel() const {
  return columns().MatrixHoldsFeatures() && forests().size() == 1 && forests()[0].linear.empty() &&
         stages().empty();
}

}  // namespace ortboost::trees
