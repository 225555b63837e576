// Turning any forest into ones that ONNX's tree operators can hold.
//
// Those operators have no split on ranges. So a first forest gives the rank of each such feature,
// and the splits test that. Values that every split treats as missing have no rank:
//
//   split: 1 < x <= 2 or 5 < x, and NaN is false     x      ..1   ..2   ..5   above
//   split: 6 < x, and NaN is false                    rank   none   0    none  1 (..6), 2 (above)
//
// The first split becomes `rank > -1`, and the second `rank > 1`.
#pragma once

#include <optional>

#include "trees/model/model.h"

namespace ortboost::trees {

// What the forests below give in the place of NaN.
inline constexpr double kStandsForMissing = -1;

// An operator compares and sums in one type. Both models have a head that changes nothing.
struct StandardForest {
  bool rounds_input = false;  // To float32, before anything else.
  bool reads_float64 = false, sums_in_float64 = false;
  std::optional<Model> ranks = {};
  // It reads the features and then the ranks. If it sums in a narrower type than the features
  // have, it reads only ranks. Its first trees are the start values.
  std::optional<Model> totals = {};
  // For linear leaves, `totals` has further outputs, which are coefficients. Each is to be
  // multiplied by a feature, and added to an output. These are the pairs (output, feature).
  std::vector<std::pair<uint32_t, uint32_t>> terms = {};
};

// `features` is the width of the matrix that the forest reads. ai.onnx.ml 5 demands
// `one_vote_per_leaf`, for which a tree is repeated for each output that it votes for.
StandardForest ToStandard(const Forest& forest, bool input_is_float64, size_t features,
                          bool one_vote_per_leaf);

// The float64 model whose output is the position of its one feature among the categories.
Model CodeOfCategory(std::span<const double> categories, double unknown_code);

}  // namespace ortboost::trees
