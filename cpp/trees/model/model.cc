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

void RequireFeaturesExist(const Columns& columns, const Forest& forest) {
  for (const uint32_t column : forest.covers.player_columns.items) {
    Require(column < columns.inputs.size(), "a player names column ", column, " of ",
            columns.inputs.size());
  }
  if (columns.inputs.empty()) return;
  Require(CountFeatures(forest) <= columns.CountFeatures(), "the trees read ",
          CountFeatures(forest), " features, but the model has ", columns.CountFeatures());
}

}  // namespace

Model Model::Build(ModelParts parts) {
  Require(!parts.forests.empty() && parts.forests.size() <= kMaxForests, "a model has 1 to ",
          kMaxForests, " forests, not ", parts.forests.size());
  Validate(parts.columns);
  Model model;
  model.column_count_ = parts.columns.inputs.size();
  size_t totals = 0;
  for (Forest& forest : parts.forests) {
    Validate(forest);
    RequireFeaturesExist(parts.columns, forest);
    if (CanNarrowThresholds(forest)) NarrowThresholds(forest);
    if (parts.columns.inputs.empty()) {
      model.column_count_ = std::max(model.column_count_, CountFeatures(forest));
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

bool Model::NeedsFloat64Input() const {
  return std::ranges::any_of(forests(), &Forest::NeedsFloat64Input);
}

bool Model::KeepsFloat64Input() const {
  const auto forest_does = [](const Forest& forest) {
    return forest.precisions.input == Precision::kOfInput ||
           forest.precisions.sums == Precision::kOfInput;
  };
  const auto step_does = [](const Step& step) { return step.precision == Precision::kOfInput; };
  return std::ranges::any_of(forests(), forest_does) ||
         std::ranges::any_of(head().steps, step_does);
}

bool Model::HasGpuKernel() const {
  return columns().MatrixHoldsFeatures() && forests().size() == 1 && forests()[0].linear.empty();
}

}  // namespace ortboost::trees
