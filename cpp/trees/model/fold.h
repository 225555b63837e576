// Folding preprocessing into a forest. A split asks a question of a feature g(x), and if g depends
// on one column x alone, the same question can be put to x. docs/internals/folding.md has an
// example.
#pragma once

#include <map>
#include <optional>

#include "trees/model/columns.h"
#include "trees/model/forest.h"

namespace ortboost::trees {

// A function that is constant between its bounds: it gives values[i] for
// bounds[i - 1] < x <= bounds[i]. Bins and tables over the codes of categories are such functions.
// A monotone function, such as a scaler, is described by one whose bounds lie where it crosses the
// feature's cuts, since no split can tell the two apart.
struct StepFunction {
  std::vector<double> bounds;  // Strictly increasing.
  std::vector<double> values;  // One more than the bounds. NaN is a missing feature.
  double if_missing;           // What it gives for NaN.
};

// Where the folded forest finds one feature of the original.
struct Source {
  // The input column that its SHAP value goes to. If a feature has none, the forest loses its
  // covers.
  std::optional<uint32_t> column;
  // The splits read this feature, through `function` if there is one.
  uint32_t split_feature;
  std::optional<StepFunction> function = {};
  // If this is not 0, `split_feature` holds codes: whole numbers from 0 that are below this.
  uint32_t codes = 0;
  // Linear leaves need the value itself, and read it from this feature.
  uint32_t term_feature = split_feature;
};

// For each feature that has splits, the sorted numbers between which none changes its answer. The
// split `x < 2` has one cut, which is the last float64 below 2, and `x == 2` has that and 2.
std::map<uint32_t, std::vector<double>> CutsOf(const Forest& forest);

// The features that linear leaves read, in order.
std::vector<uint32_t> TermFeaturesOf(const Forest& forest);

// The forest with each split rewritten to read its feature's source. The trees keep their shapes,
// and with them their covers and leaf numbers. The functions' values are compared as they are, and
// `input` is the precision in which the new forest takes its features.
//
// A split takes time for each bound that it ends up with, and for each time that its function
// changes direction.
Forest Fold(const Forest& forest, std::span<const Source> sources, Precision input);

// The counter with each of its columns c replaced by columns[c].
Counter MoveCounter(Counter counter, const std::vector<uint32_t>& columns);

}  // namespace ortboost::trees
