// Linear models as forests. Behind folded preprocessing, what a linear model adds for one column is
// a line in pieces: a table over its categories, or a slope with a constant for a missing value.
#pragma once

#include "trees/model/forest.h"

namespace ortboost::trees {

// For bounds[i - 1] < x <= bounds[i], it gives constants[i] + slopes[i] * x.
struct PiecewiseLine {
  uint32_t feature, output;
  std::vector<double> bounds;  // Increasing.
  std::vector<double> constants, slopes;
  double if_missing;
};

// A forest with a balanced tree for each line, whose totals are the start values plus the lines.
// `input` is the precision in which it takes its features.
Forest SumOfLines(std::span<const PiecewiseLine> lines, std::vector<double> start_values,
                  Precision input);

}  // namespace ortboost::trees
