#include "trees/model/forest.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/error.h"

namespace ortboost::trees {
namespace {

void ValidateOutputs(const Forest& forest) {
  Require(forest.aggregate <= Aggregate::kMax, "unknown aggregate ", int(forest.aggregate));
  Require(forest.transform <= Transform::kProbit, "unknown transform ", int(forest.transform));
  Require(forest.head <= Head::kMargin, "unknown kind of output ", int(forest.head));
  Require(forest.targets >= 1 && forest.targets <= kMaxTargets, "a forest has 1 to ", kMaxTargets,
          " targets, not ", forest.targets);
  Require(forest.base_values.empty() || forest.base_values.size() == forest.targets,
          forest.base_values.size(), " base values do not fit ", forest.targets, " targets");
  const bool binary = forest.head == Head::kProbability || forest.head == Head::kMargin;
  Require(!binary || forest.targets == 1, "this two-class form has one target, not ",
          forest.targets);
  const size_t labels = binary ? 2 : forest.head == Head::kArgmax ? forest.targets : 0;
  Require(forest.labels.size() == labels, "expected ", labels, " labels, found ",
          forest.labels.size());
  for (const Vote& vote : forest.leaves.items) {
    Require(vote.target < forest.targets, "a leaf votes for target ", vote.target, " of ",
            forest.targets);
  }
}

}  // namespace

void Validate(const Forest& forest) {
  ValidateOutputs(forest);
  const auto exists = [&](NodeRef node, size_t splits) {
    return IsLeaf(node) ? LeafIndex(node) < forest.leaves.size() : size_t(node) < splits;
  };
  Require(!forest.roots.empty(), "a forest needs at least one tree");
  for (const NodeRef root : forest.roots) {
    Require(exists(root, forest.splits.size()), "a tree's root does not exist");
  }
  for (size_t i = 0; i < forest.splits.size(); ++i) {
    const Split& split = forest.splits[i];
    Require(exists(split.if_true, i) && exists(split.if_false, i), "split ", i,
            " has a child that is not a leaf or an earlier split");
    Require(split.feature < kMaxFeatures, "split ", i, " reads feature ", split.feature,
            ", but the limit is ", kMaxFeatures, " features");
    Require(split.mode <= Mode::kMember, "split ", i, " has the unknown mode ", int(split.mode));
    Require(split.mode != Mode::kMember || split.operand < double(forest.sets.size()), "split ", i,
            " names a set that does not exist");
  }
  for (size_t i = 0; i < forest.sets.size(); ++i) {
    const auto members = forest.sets[i];
    Require(std::ranges::none_of(members, [](double member) { return std::isnan(member); }) &&
                std::ranges::adjacent_find(members, std::greater_equal()) == members.end(),
            "the members of set ", i, " are not increasing");
  }
}

size_t CountFeatures(const Forest& forest) {
  uint32_t last = 0;
  for (const Split& split : forest.splits) last = std::max(last, split.feature);
  return size_t{last} + 1;
}

bool IsMisreadByOrt(const Forest& forest) {
  if (forest.labels.size() != 2) return false;
  return forest.head == Head::kArgmax ||
         std::ranges::none_of(forest.leaves.items, [](const Vote& v) { return v.weight < 0; });
}

}  // namespace ortboost::trees
