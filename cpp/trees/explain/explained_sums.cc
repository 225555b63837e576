#include "trees/explain/explained_sums.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace ortboost::trees {
namespace {

// Each step that combines can multiply the number of terms.
constexpr size_t kMaxTerms = size_t{1} << 22;

const char* FindObstacle(const Model& model) {
  const auto any = [&](auto test) { return std::ranges::any_of(model.forests(), test); };
  if (any([](const Forest& forest) { return !forest.linear.empty(); })) {
    return "it has linear leaves, or it or one of its members is a linear model";
  }
  if (model.parts().notes.contains("unexplained")) {
    return "its answer is no sum over its trees, but a vote, a median, a calibration or a stack. "
           "Explain its members one by one";
  }
  if (any([](const Forest& forest) { return forest.aggregate != Aggregate::kSum; })) {
    return "it takes the least or the greatest of its trees, and not their sum";
  }
  if (any([](const Forest& forest) { return forest.covers.empty(); })) {
    return model.parts().notes.contains("trainer")
               ? "it has no covers, which say how much of the training data took each branch. A "
                 "linear model has none, old files lack them, and a custom objective can make them "
                 "negative"
               : "an ONNX export does not say how much of the training data took each branch. Give "
                 "ortboost the trainer's own file or the fitted estimator instead";
  }
  const auto is_finite = [](const Vote& vote) { return std::isfinite(vote.weight); };
  if (any([&](const Forest& forest) {
        return !std::ranges::all_of(forest.leaves.items, is_finite);
      })) {
    return "one of its leaves is infinite or NaN";
  }
  return nullptr;
}

void Scale(ExplainedSum& sum, double factor) {
  sum.constant *= factor;
  for (ExplainedSum::Term& term : sum.terms) term.weight *= factor;
}

std::vector<ExplainedSum> Combine(const std::vector<ExplainedSum>& row, const Step& step) {
  std::vector<ExplainedSum> combined(step.count);
  for (size_t i = 0; i < step.count; ++i) combined[i].constant = step.numbers[i];
  size_t terms = 0;
  for (size_t i = 0; i < step.integers.size() / 2; ++i) {
    const double weight = step.numbers[step.count + i];
    if (weight == 0) continue;
    ExplainedSum part = row[step.integers[2 * i + 1]];
    terms += part.terms.size();
    Require(terms <= kMaxTerms, "the model combines its forests in over ", kMaxTerms,
            " ways, which is too many to explain");
    Scale(part, weight);
    ExplainedSum& sum = combined[step.integers[2 * i]];
    sum.constant += part.constant;
    sum.terms.insert(sum.terms.end(), part.terms.begin(), part.terms.end());
  }
  return combined;
}

}  // namespace

void RequireShapValues(const Model& model) {
  if (const char* obstacle = FindObstacle(model)) {
    Fail("the model has no SHAP values, because ", obstacle);
  }
}

std::vector<ExplainedSum> FindExplainedSums(const Model& model) {
  std::vector<ExplainedSum> row;
  for (uint32_t forest = 0; forest < model.forests().size(); ++forest) {
    const std::vector<double>& starts = model.forests()[forest].start_values;
    for (uint32_t output = 0; output < model.forests()[forest].outputs; ++output) {
      row.push_back({starts.empty() ? 0 : starts[output], {{forest, output, 1}}});
    }
  }
  for (const Step& step : std::span(model.head().steps).first(model.head().explained_steps)) {
    if (step.operation == Operation::kCombine) {
      row = Combine(row, step);
      continue;
    }
    if (GivesLabel(step.operation)) continue;
    for (size_t i = 0; i < step.count; ++i) {
      const double number = step.numbers[step.numbers.size() == 1 ? 0 : i];
      ExplainedSum& sum = row[step.first + i];
      if (step.operation == Operation::kAdd) {
        sum.constant += number;
      } else {
        Scale(sum, step.operation == Operation::kMultiply ? number : 1 / number);
      }
    }
  }
  return row;
}

}  // namespace ortboost::trees
