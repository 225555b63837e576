#include "trees/model/merge.h"

#include <algorithm>

#include "core/error.h"
#include "trees/model/arrange.h"
#include "trees/model/onnx_head.h"

namespace ortboost::trees {
namespace {

const Forest& OnlyTree(const Model& model) {
  const Forest& forest = model.forests()[0];
  Require(AsOnnxHead(model) && forest.roots.size() == 1 && !forest.NeedsFloat64Input(),
          "only one float32 tree of an ONNX node can be merged");
  return forest;
}

void Append(const Member& member, uint32_t first_output, Forest& merged) {
  const Forest& forest = OnlyTree(member.model);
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
    if (UsesSet(split.mode)) split.set = merged.AddSet(forest.SetOf(split));
    merged.splits.push_back(split);
  }
  for (size_t i = 0; i < member.values.size(); ++i) {
    merged.leaves.items.push_back({uint32_t(first_output + i % member.width), member.values[i]});
    if ((i + 1) % member.width == 0) merged.leaves.Close();
  }
  Require(merged.splits.size() <= kMaxNodes && merged.leaves.size() <= kMaxNodes &&
              merged.leaves.items.size() <= kMaxVotes,
          "the merged forest exceeds the limits");
}

}  // namespace

Model Merge(std::span<const Member> members, Join join) {
  Forest merged;
  merged.outputs = 0;
  for (const Member& member : members) {
    const uint32_t first_output = join == Join::kConcatenate ? merged.outputs : 0;
    Require(member.width <= kMaxOutputs - first_output, "the merged forest has too many targets");
    merged.outputs = std::max<uint32_t>(merged.outputs, first_output + member.width);
    Append(member, first_output, merged);
  }
  // This lets the trees share their equal leaves. Valid members have no fault to name.
  Arrange(merged, [](size_t split) { return Concatenate("split ", split); });
  return BuildModel(std::move(merged), {.averages = join == Join::kAverage});
}

Model LeafByLeaf(const Model& model) {
  const size_t leaves = OnlyTree(model).leaves.size();
  Require(leaves <= 1 << 24, "the numbers of ", leaves, " leaves are not exact in float32");
  ModelParts parts = model.parts();
  Forest& forest = parts.forests[0];
  forest.splits.clear();
  // Pairs neighbours until one node is left. Each node covers `span` leaves.
  std::vector<NodeRef> level(leaves);
  for (size_t leaf = 0; leaf < leaves; ++leaf) level[leaf] = LeafRef(leaf);
  for (size_t span = 1; level.size() > 1; span *= 2) {
    for (size_t i = 0; i < level.size(); i += 2) {
      if (i + 1 < level.size()) {
        forest.splits.push_back(
            {{double((i + 1) * span)}, 0, level[i], level[i + 1], Mode::kLt, false});
        level[i] = NodeRef(forest.splits.size() - 1);
      }
      level[i / 2] = level[i];
    }
    level.resize((level.size() + 1) / 2);
  }
  forest.roots = std::move(level);
  return Model::Build(std::move(parts));
}

std::vector<int64_t> SoleLabels(const Model& model) {
  const Lists<Vote>& leaves = OnlyTree(model).leaves;
  const std::optional<OnnxHead> head = AsOnnxHead(model);
  if (!head || head->form != ScoreForm::kPerClass || !head->base_values.empty()) return {};
  std::vector<int64_t> labels;
  for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    const std::span<const Vote> votes = leaves[leaf];
    if (votes.size() != 1 || !(votes[0].weight > 0)) return {};
    labels.push_back(head->labels[votes[0].output]);
  }
  return labels;
}

}  // namespace ortboost::trees
