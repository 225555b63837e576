#include "trees/model/head.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "trees/model/forest.h"

namespace ortboost::trees {
namespace {

bool ContributionsFit(const Step& step, size_t width) {
  if (step.first != 0 || step.numbers.size() < step.count ||
      step.integers.size() != 2 * (step.numbers.size() - step.count)) {
    return false;
  }
  for (size_t i = 0; i < step.integers.size(); i += 2) {
    if (size_t(step.integers[i]) >= step.count || size_t(step.integers[i + 1]) >= width) {
      return false;
    }
  }
  return true;
}

bool PointsIncrease(std::span<const double> numbers) {
  const std::span xs = numbers.first(numbers.size() / 2);
  const auto out_of_order = [](double a, double b) { return !(a < b); };
  return !xs.empty() && numbers.size() % 2 == 0 &&
         std::ranges::adjacent_find(xs, out_of_order) == xs.end();
}

// Whether a step has the numbers and integers that its operation needs.
bool ParametersFit(const Step& step, size_t width) {
  using enum Operation;
  const size_t numbers = step.numbers.size(), integers = step.integers.size();
  switch (step.operation) {
    case kAdd:
    case kMultiply:
    case kDivide:
      return integers == 0 && (numbers == 1 || numbers == step.count);
    case kClip:
      return integers == 0 && numbers == 2;
    case kInterpolate:
      return integers == 0 && PointsIncrease(step.numbers);
    case kWeightedMedian:
      return integers == 0 && numbers == step.count;
    case kCombine:
      return ContributionsFit(step, width);
    case kLabelLargest:
      return integers == step.count && numbers == 0;
    case kLabelAbove:
      return step.count == 1 && integers == 2 && numbers == 1;
    default:
      return integers == 0 && numbers == 0;
  }
}

void ValidateStep(const Step& step, size_t index, size_t width) {
  Require(step.operation <= Operation::kLabelAbove, "step ", index,
          " of the head has the unknown operation ", int(step.operation), ": upgrade ortboost");
  Require(step.precision <= Precision::kOfOutput, "step ", index,
          " of the head has the unknown precision ", int(step.precision));
  const size_t room = step.operation == Operation::kCombine ? kMaxOutputs : width;
  Require(step.count >= 1 && size_t{step.first} + step.count <= room, "step ", index,
          " of the head works on ", step.count, " values from ", step.first, " on, of ", room);
  Require(ParametersFit(step, width), "step ", index, " of the head has the wrong parameters");
}

void ValidateClassNames(const Head& head) {
  Require(head.label_type <= LabelType::kReal, "unknown type of label ", int(head.label_type));
  if (head.label_type == LabelType::kInteger) return;
  const size_t classes = head.label_type == LabelType::kBoolean ? 2 : head.class_names.size();
  for (const Step& step : head.steps) {
    if (!GivesLabel(step.operation)) continue;
    for (const int64_t label : step.integers) {
      Require(size_t(label) < classes, "the label ", label, " is none of the ", classes,
              " classes");
    }
  }
}

bool IsLinear(Operation operation) {
  return operation <= Operation::kDivide || operation == Operation::kCombine;
}

}  // namespace

Step CombineStep(Precision precision, std::span<const double> constants,
                 std::span<const Contribution> contributions) {
  Step step{Operation::kCombine, precision, 0, uint32_t(constants.size())};
  step.numbers.assign(constants.begin(), constants.end());
  for (const auto& [to, from, weight] : contributions) {
    step.numbers.push_back(weight);
    step.integers.insert(step.integers.end(), {to, from});
  }
  return step;
}

Step TwoClassStep(Precision precision, double sum) {
  return CombineStep(precision, std::array{sum, 0.0},
                     std::array{Contribution{0, 0, -1}, Contribution{1, 0, 1}});
}

HeadWidths Validate(const Head& head, size_t totals) {
  Require(head.steps.size() <= kMaxSteps, "a head has at most ", kMaxSteps, " steps, not ",
          head.steps.size());
  Require(head.explained_steps <= head.margin_steps && head.margin_steps <= head.steps.size(),
          "the head's margins lie beyond its steps");
  HeadWidths widths{
      .totals = totals, .margins = totals, .scores = totals, .labels = 0, .widest = totals};
  for (size_t i = 0; i < head.steps.size(); ++i) {
    const Step& step = head.steps[i];
    ValidateStep(step, i, widths.scores);
    Require(i >= head.explained_steps || IsLinear(step.operation) || GivesLabel(step.operation),
            "step ", i, " of the head is not linear, so it cannot be explained");
    if (step.operation == Operation::kCombine) widths.scores = step.count;
    if (i < head.margin_steps) widths.margins = widths.scores;
    if (GivesLabel(step.operation)) ++widths.labels;
    widths.widest = std::max(widths.widest, widths.scores);
  }
  Require(!head.scores_are_vector || widths.scores == 1, widths.scores,
          " scores for each row cannot come as a vector");
  ValidateClassNames(head);
  return widths;
}

}  // namespace ortboost::trees
