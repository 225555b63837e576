#include "trees/model/forest.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/error.h"

namespace ortboost::trees {
namespace {

void ValidatePrecisions(const Forest& forest) {
  using enum Precision;
  const auto [input, thresholds, sums] = forest.precisions;
  Require((input == kOfInput || input == kFloat32) &&
              (thresholds == kFloat32 || thresholds == kFloat64) && sums <= kOfInput,
          "unknown precisions ", int(input), ", ", int(thresholds), " and ", int(sums));
  if (thresholds == kFloat32) {
    const auto fits = [](const Split& split) {
      return UsesSet(split.mode) || IsFloat32(split.threshold);
    };
    Require(std::ranges::all_of(forest.splits, fits) &&
                std::ranges::all_of(forest.sets.items, IsFloat32),
            "the thresholds are declared float32, but one is not");
  }
  if (!forest.SumsInFloat64(forest.NeedsFloat64Input())) {
    Require(std::ranges::all_of(forest.leaves.items, IsFloat32, &Vote::weight) &&
                std::ranges::all_of(forest.start_values, IsFloat32),
            "the sums may be in float32, but a weight is not float32");
  }
}

void ValidateOutputs(const Forest& forest) {
  Require(forest.aggregate >= Aggregate::kSum && forest.aggregate <= Aggregate::kMax,
          "unknown aggregate ", int(forest.aggregate));
  Require(forest.outputs >= 1 && forest.outputs <= kMaxOutputs, "a forest has 1 to ", kMaxOutputs,
          " targets, not ", forest.outputs);
  Require(forest.start_values.empty() ||
              (forest.start_values.size() == forest.outputs && forest.aggregate == Aggregate::kSum),
          forest.start_values.size(), " start values do not fit ", forest.outputs, " sums");
  for (const Vote& vote : forest.leaves.items) {
    Require(vote.output < forest.outputs, "a leaf votes for target ", vote.output, " of ",
            forest.outputs);
  }
}

void ValidateTrees(const Forest& forest) {
  Require(!forest.roots.empty(), "a forest needs at least one tree");
  Require(forest.splits.size() <= kMaxNodes && forest.leaves.size() <= kMaxNodes &&
              forest.sets.items.size() <= kMaxNodes && forest.leaves.items.size() <= kMaxVotes,
          "the forest exceeds the limit of ", kMaxNodes, " nodes or ", kMaxVotes, " weights");
  const auto exists = [&](NodeRef node, size_t splits) {
    // Leaves count down from -1 and splits up from 0, so together they make one range.
    return size_t(node + ptrdiff_t(forest.leaves.size())) < forest.leaves.size() + splits;
  };
  for (const NodeRef root : forest.roots) {
    Require(exists(root, forest.splits.size()), "a tree's root does not exist");
  }
  for (size_t i = 0; i < forest.splits.size(); ++i) {
    const Split& split = forest.splits[i];
    Require(exists(split.if_true, i) && exists(split.if_false, i), "split ", i,
            " has a child that is not a leaf or an earlier split");
    Require(split.feature < kMaxFeatures, "split ", i, " reads feature ", split.feature,
            ", but the limit is ", kMaxFeatures, " features");
    Require(split.mode <= Mode::kRanges, "split ", i, " has the unknown mode ", int(split.mode));
    Require(!UsesSet(split.mode) || size_t(split.set) < forest.sets.size(), "split ", i,
            " names a set that does not exist");
  }
  for (size_t i = 0; i < forest.sets.size(); ++i) {
    const auto members = forest.sets[i];
    Require(std::ranges::none_of(members, [](double member) { return std::isnan(member); }) &&
                std::ranges::adjacent_find(members, std::greater_equal()) == members.end(),
            "the members of set ", i, " are not increasing");
  }
}

void ValidateLinearLeaves(const Forest& forest) {
  const LinearLeaves& linear = forest.linear;
  if (linear.empty() && linear.terms.size() == 0) return;
  Require(linear.terms.size() == forest.leaves.size() &&
              linear.fallbacks.size() == forest.leaves.size(),
          "the linear terms do not fit the ", forest.leaves.size(), " leaves");
  Require(forest.precisions.sums == Precision::kFloat64 && forest.aggregate == Aggregate::kSum,
          "linear leaves must be summed in float64");
  for (size_t leaf = 0; leaf < forest.leaves.size(); ++leaf) {
    Require(linear.terms[leaf].empty() || forest.leaves[leaf].size() == 1, "the linear leaf ", leaf,
            " must have one vote");
  }
  for (const LinearLeaves::Term& term : linear.terms.items) {
    Require(term.feature < kMaxFeatures, "a linear leaf reads feature ", term.feature);
  }
}

void ValidateCoversAndLeafNumbers(const Forest& forest) {
  const Covers& covers = forest.covers;
  Require(covers.splits.size() == (covers.empty() ? 0 : forest.splits.size()),
          "the covers do not fit the ", forest.splits.size(), " splits");
  const auto is_share = [](float share) { return share >= 0 && std::isfinite(share); };
  for (const Covers::OfSplit& cover : covers.splits) {
    Require(is_share(cover.true_share) && is_share(cover.false_share),
            "a split's covers are negative or not finite");
    Require(cover.player < covers.player_columns.size(), "a split names the player ", cover.player,
            " of ", covers.player_columns.size());
  }
  const LeafNumbers& numbers = forest.leaf_numbers;
  Require(numbers.splits.size() == (numbers.empty() ? 0 : forest.splits.size()) &&
              (numbers.empty() || numbers.roots.size() == forest.roots.size()),
          "the leaf numbers do not fit the trees");
}

}  // namespace

void Validate(const Forest& forest) {
  ValidateOutputs(forest);
  ValidateTrees(forest);
  ValidatePrecisions(forest);
  ValidateLinearLeaves(forest);
  ValidateCoversAndLeafNumbers(forest);
}

size_t CountFeatures(const Forest& forest) {
  uint32_t last = 0;
  for (const Split& split : forest.splits) last = std::max(last, split.feature);
  for (const auto& term : forest.linear.terms.items) last = std::max(last, term.feature);
  return size_t{last} + 1;
}

bool HasNegativeWeights(const Forest& forest) {
  return std::ranges::any_of(forest.leaves.items, [](const Vote& vote) { return vote.weight < 0; });
}

}  // namespace ortboost::trees
