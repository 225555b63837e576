#include "trees/model/onnx_head.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/error.h"

namespace ortboost::trees {
namespace {

// In the order of Transform, after kNone.
constexpr std::array kTransformOperations = {Operation::kSoftmax, Operation::kSigmoid,
                                             Operation::kSoftmaxZero, Operation::kProbit};

bool HasTwoClassForm(const OnnxHead& head) {
  return head.form == ScoreForm::kProbability || head.form == ScoreForm::kMargin;
}

// Returns why a head does not suit a forest, or nothing if it does.
std::string FindFault(const OnnxHead& head, const Forest& forest) {
  if (head.transform > Transform::kProbit) {
    return Concatenate("unknown transform ", int(head.transform));
  }
  if (head.form > ScoreForm::kMargin) return Concatenate("unknown kind of output ", int(head.form));
  if (!head.base_values.empty() && head.base_values.size() != forest.outputs) {
    return Concatenate(head.base_values.size(), " base values do not fit ", forest.outputs,
                       " targets");
  }
  if (HasTwoClassForm(head) && forest.outputs != 1) {
    return Concatenate("this two-class form has one target, not ", forest.outputs);
  }
  size_t labels = head.form == ScoreForm::kRegression ? 0 : forest.outputs;
  if (HasTwoClassForm(head)) labels = 2;
  if (head.labels.size() != labels) {
    return Concatenate("expected ", labels, " labels, found ", head.labels.size());
  }
  return {};
}

bool IsOnnxForest(const Forest& forest) {
  const auto has_ranges = [](const Split& split) { return split.mode == Mode::kRanges; };
  return forest.precisions.input == Precision::kOfInput &&
         forest.precisions.sums == Precision::kOfInput && forest.start_values.empty() &&
         forest.covers.empty() && forest.leaf_numbers.empty() &&
         std::ranges::none_of(forest.splits, has_ranges);
}

// The only OnnxHead that could have given these steps.
OnnxHead GuessFrom(const Head& head) {
  OnnxHead guess;
  for (const Step& step : head.steps) {
    if (step.operation == Operation::kDivide) guess.averages = true;
    if (step.operation == Operation::kAdd) {
      const bool is_placeholder =
          step.numbers.size() == 1 && std::bit_cast<uint64_t>(step.numbers[0]) == 0;
      if (!is_placeholder) guess.base_values = step.numbers;
    }
    if (GivesLabel(step.operation)) guess.labels = step.integers;
    if (step.operation == Operation::kLabelLargest) guess.form = ScoreForm::kPerClass;
    if (step.operation == Operation::kLabelAbove) {
      guess.form = step.numbers[0] == 0 ? ScoreForm::kMargin : ScoreForm::kProbability;
    }
    const auto transform = std::ranges::find(kTransformOperations, step.operation);
    if (transform != kTransformOperations.end()) {
      guess.transform = Transform(1 + (transform - kTransformOperations.begin()));
    }
  }
  return guess;
}

// Base values may be NaN, which is not equal to itself.
Head WithoutNan(Head head) {
  for (Step& step : head.steps) {
    std::ranges::replace_if(step.numbers, [](double number) { return std::isnan(number); }, 1.0);
  }
  return head;
}

}  // namespace

uint8_t AggregateCode(const Forest& forest, const OnnxHead& head) {
  return head.averages ? 0 : uint8_t(forest.aggregate);
}

void SetAggregate(uint8_t code, Forest& forest, OnnxHead& head) {
  head.averages = code == 0;
  forest.aggregate = head.averages ? Aggregate::kSum : Aggregate(code);
}

Head ToSteps(const OnnxHead& head, const Forest& forest) {
  if (const std::string fault = FindFault(head, forest); !fault.empty()) Fail(fault);
  constexpr Precision kSums = Precision::kOfInput;
  Head result;
  std::vector<Step>& steps = result.steps;
  uint32_t width = forest.outputs;
  if (head.averages) {
    steps.push_back({Operation::kDivide, kSums, 0, width, {double(forest.roots.size())}});
  }
  // Even with no base values 0 is added, which turns -0 into +0.
  steps.push_back({Operation::kAdd, kSums, 0, width,
                   head.base_values.empty() ? std::vector{0.0} : head.base_values});
  result.explained_steps = result.margin_steps = steps.size();

  if (head.form == ScoreForm::kPerClass) {
    steps.push_back({Operation::kLabelLargest, kSums, 0, width, {}, head.labels});
  } else if (HasTwoClassForm(head)) {
    const double sum_of_both = head.form == ScoreForm::kProbability ? 1 : 0;
    steps.push_back({Operation::kLabelAbove, kSums, 0, 1, {sum_of_both / 2}, head.labels});
    steps.push_back(TwoClassStep(kSums, sum_of_both));
    width = 2;
  }
  if (head.transform != Transform::kNone) {
    const Operation operation = kTransformOperations[size_t(head.transform) - 1];
    steps.push_back({operation, Precision::kOfOutput, 0, width});
  }
  return result;
}

Model BuildModel(Forest forest, const OnnxHead& head) {
  ModelParts parts{.head = ToSteps(head, forest)};
  parts.forests.push_back(std::move(forest));
  return Model::Build(std::move(parts));
}

std::optional<OnnxHead> AsOnnxHead(const Model& model) {
  const Forest& forest = model.forests()[0];
  if (model.forests().size() > 1 || !model.columns().inputs.empty() ||
      !model.parts().notes.empty() || !IsOnnxForest(forest)) {
    return std::nullopt;
  }
  OnnxHead guess = GuessFrom(model.head());
  if (guess.averages && forest.aggregate != Aggregate::kSum) return std::nullopt;
  if (!forest.NeedsFloat64Input() && !std::ranges::all_of(guess.base_values, IsFloat32)) {
    return std::nullopt;
  }
  if (!FindFault(guess, forest).empty()) return std::nullopt;
  if (WithoutNan(ToSteps(guess, forest)) != WithoutNan(model.head())) return std::nullopt;
  return guess;
}

}  // namespace ortboost::trees
