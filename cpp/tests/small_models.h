// Models that are small enough to work out by hand, and a way to run them.
#pragma once

#include <doctest/doctest.h>

#include "core/error.h"
#include "trees/predict/predictor.h"

#define CHECK_FAILS(expression, words) \
  CHECK_THROWS_WITH_AS(expression, doctest::Contains(words), ::ortboost::Error)

namespace ortboost::trees {

inline NodeRef AddLeaf(Forest& forest, double weight, uint32_t output = 0) {
  forest.leaves.items.push_back({output, weight});
  forest.leaves.Close();
  return LeafRef(forest.leaves.size() - 1);
}

// One tree, which gives 1 if feature 0 passes the test and 2 if it does not.
inline Forest Stump(Mode mode, const std::vector<double>& operands, Precisions precisions = {}) {
  Forest forest;
  forest.roots = {0};
  forest.precisions = precisions;
  Split split{{operands[0]}, 0, AddLeaf(forest, 1), AddLeaf(forest, 2), mode, false};
  if (UsesSet(mode)) split.set = forest.AddSet(operands);
  forest.splits.push_back(split);
  return forest;
}

// A forest whose totals are its features. NaN becomes `if_missing`.
inline Forest PassThrough(uint32_t features, double if_missing = NAN) {
  Forest forest;
  forest.outputs = features;
  forest.precisions.sums = Precision::kFloat64;
  for (uint32_t i = 0; i < features; ++i) {
    forest.roots.push_back(AddLeaf(forest, 0, i));
    forest.linear.terms.items.push_back({i, 1});
    forest.linear.terms.Close();
    forest.linear.fallbacks.push_back(if_missing);
  }
  return forest;
}

struct Answers {
  std::vector<double> scores;
  std::vector<int64_t> labels;
};

template <class Input>
Answers Predict(const Model& model, const Input& input, Method method = Method::kAutomatic,
                const Request& request = {}) {
  const HeadWidths& widths = model.widths();
  Answers answers{
      std::vector<double>(input.rows * (request.wants_margins ? widths.margins : widths.scores)),
      std::vector<int64_t>(input.rows * widths.labels)};
  Predictor(model, DType::kFloat64, method)
      .Run(input, {answers.scores.data(), DType::kFloat64, answers.labels.data()}, SerialExecutor(),
           request);
  return answers;
}

inline Matrix RowsOf(const std::vector<double>& cells, size_t columns = 1) {
  return {cells.data(), DType::kFloat64, cells.size() / columns, columns, ptrdiff_t(columns), 1};
}

inline std::vector<double> ScoresOf(const Model& model, const std::vector<double>& cells) {
  return Predict(model, RowsOf(cells, model.column_count())).scores;
}

}  // namespace ortboost::trees
