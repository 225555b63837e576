#include "trees/model/merge.h"

#include <algorithm>

#include "core/error.h"

namespace ortboost::trees {
namespace {

void Append(const Member& member, uint32_t first_target, Forest& merged) {
  const Forest& forest = *member.forest;
  Require(forest.roots.size() == 1 && !forest.is_double, "a member is one float32 tree");
  Require(member.values.size() == forest.leaves.size() * member.width,
          "a member needs a row of values for each leaf");
  Require(member.columns.empty() || member.columns.size() >= CountFeatures(forest),
          "a member needs a column for each feature");
  const auto first_split = NodeRef(merged.splits.size()),
             first_leaf = NodeRef(merged.leaves.size());
  const auto moved = [&](NodeRef node) {
    return IsLeaf(node) ? node - first_leaf : node + first_split;
  };

  merged.roots.push_back(moved(forest.roots[0]));
  for (Split split : forest.splits) {
    split.if_true = moved(split.if_true);
    split.if_false = moved(split.if_false);
    if (!member.columns.empty()) {
      split.feature = std::min<uint64_t>(member.columns[split.feature], kMaxFeatures);
    }
    if (split.mode == Mode::kMember) {
      merged.sets.Append(forest.Members(split));
      split.operand = double(merged.sets.size() - 1);
    }
    merged.splits.push_back(split);
  }
  for (size_t i = 0; i < member.values.size(); ++i) {
    merged.leaves.items.push_back({uint32_t(first_target + i % member.width), member.values[i]});
    if ((i + 1) % member.width == 0) merged.leaves.Close();
  }
  Require(merged.splits.size() <= kMaxNodes && merged.leaves.size() <= kMaxNodes &&
              merged.leaves.items.size() <= kMaxVotes,
          "the merged forest exceeds the limits");
}

}  // namespace

Forest Merge(std::span<const Member> members, Join join) {
  Forest merged;
  merged.aggregate = join == Join::kAverage ? Aggregate::kAverage : Aggregate::kSum;
  merged.targets = 0;
  for (const Member& member : members) {
    const uint32_t first_target = join == Join::kConcatenate ? merged.targets : 0;
    Require(member.width <= kMaxTargets - first_target, "the merged forest has too many targets");
    merged.targets = std::max<uint32_t>(merged.targets, first_target + member.width);
    Append(member, first_target, merged);
  }
  Validate(merged);
  return merged;
}

Forest LeafByLeaf(const Forest& forest) {
  Require(forest.roots.size() == 1 && forest.leaves.size() <= 1 << 24,
          "only one tree, whose leaf numbers are exact in float32, can be read leaf by leaf");
  Forest result = forest;
  result.splits.clear();
  // Pairs neighbours until one node is left. Each node covers `span` leaves.
  std::vector<NodeRef> level(forest.leaves.size());
  for (size_t leaf = 0; leaf < level.size(); ++leaf) level[leaf] = LeafRef(leaf);
  for (size_t span = 1; level.size() > 1; span *= 2) {
    for (size_t i = 0; i < level.size(); i += 2) {
      if (i + 1 < level.size()) {
        result.splits.push_back(
            {double((i + 1) * span), 0, level[i], level[i + 1], Mode::kLt, false});
        level[i] = NodeRef(result.splits.size() - 1);
      }
      level[i / 2] = level[i];
    }
    level.resize((level.size() + 1) / 2);
  }
  result.roots = std::move(level);
  return result;
}

}  // namespace ortboost::trees
