#include "trees/trainers/node_arrays.h"

#include <utility>

#include "core/error.h"
#include "trees/model/arrange.h"

namespace ortboost::trees {
namespace {

void RequireSizesAgree(const NodeArrays& tree) {
  const size_t nodes = tree.left.size();
  Require(nodes >= 1 && tree.right.size() == nodes && tree.features.size() == nodes &&
              tree.thresholds.size() == nodes && tree.missing_goes_left.size() == nodes &&
              tree.covers.size() == nodes && tree.weights.size() == nodes * tree.outputs.size() &&
              (tree.set_indices.empty() || tree.set_indices.size() == nodes),
          "a tree's arrays do not all fit its ", nodes, " nodes");
}

std::vector<double> MembersOf(const NodeArrays& tree, size_t set) {
  Require(set < tree.sets.size() / kWordsPerCategorySet, "a split's set does not exist");
  std::vector<double> members;
  for (uint32_t category = 0; category < 32 * kWordsPerCategorySet; ++category) {
    const uint32_t word = tree.sets[set * kWordsPerCategorySet + category / 32];
    if (word >> (category % 32) & 1) members.push_back(category);
  }
  return members;
}

}  // namespace

TreeCollector::TreeCollector(uint32_t features, std::vector<double> start_values, Precision input) {
  forest_.outputs = uint32_t(start_values.size());
  forest_.start_values = std::move(start_values);
  forest_.precisions = {input, Precision::kFloat64, Precision::kFloat64};
  for (uint32_t feature = 0; feature < features; ++feature) {
    forest_.covers.player_columns.Append(std::span(&feature, 1));
  }
}

void TreeCollector::Add(const NodeArrays& tree) {
  RequireSizesAgree(tree);
  const size_t nodes = tree.left.size();
  Require(forest_.leaves.size() + nodes <= kMaxNodes, "the forest has over ", kMaxNodes, " nodes");
  std::vector<NodeRef> references(nodes);
  auto next_split = NodeRef(forest_.splits.size());
  for (size_t node = 0; node < nodes; ++node) {
    references[node] = tree.left[node] < 0 ? AddLeaf(tree, node) : next_split++;
  }
  for (size_t node = 0; node < nodes; ++node) {
    if (!IsLeaf(references[node])) AddSplit(tree, node, references);
  }
  forest_.roots.push_back(references[0]);
  forest_.leaf_numbers.roots.push_back(0);
}

NodeRef TreeCollector::AddLeaf(const NodeArrays& tree, size_t node) {
  const size_t width = tree.outputs.size();
  for (size_t i = 0; i < width; ++i) {
    const double weight = tree.weights[node * width + i];
    if (weight != 0) forest_.leaves.items.push_back({uint32_t(tree.outputs[i]), weight});
  }
  Require(forest_.leaves.items.size() <= kMaxVotes, "the forest has over ", kMaxVotes, " weights");
  forest_.leaves.Close();
  return LeafRef(forest_.leaves.size() - 1);
}

void TreeCollector::AddSplit(const NodeArrays& tree, size_t node,
                             std::span<const NodeRef> references) {
  const auto left = size_t(tree.left[node]), right = size_t(tree.right[node]);
  const auto feature = size_t(tree.features[node]);
  Require(left < references.size() && right < references.size() &&
              feature < forest_.covers.player_columns.size(),
          "node ", node, " of tree ", forest_.roots.size(),
          " names a child or a feature that does not exist");
  Split split{{tree.thresholds[node]}, uint32_t(feature), references[left],
              references[right],       Mode::kLeq,        tree.missing_goes_left[node]};
  if (!tree.set_indices.empty() && tree.set_indices[node] >= 0) {
    split.mode = Mode::kMember;
    split.set = forest_.AddSet(MembersOf(tree, size_t(tree.set_indices[node])));
  }
  forest_.splits.push_back(split);

  const auto share = [&](size_t child) {
    return tree.covers[node] == 0 ? 0.0F : float(tree.covers[child] / tree.covers[node]);
  };
  forest_.covers.splits.push_back({share(left), share(right), uint32_t(feature)});
  const auto number = [&](size_t child) { return IsLeaf(references[child]) ? uint32_t(child) : 0; };
  forest_.leaf_numbers.splits.push_back({number(left), number(right)});
}

Forest TreeCollector::Finish() {
  Forest forest = std::exchange(forest_, {});
  Arrange(forest, [](size_t split) { return Concatenate("split ", split); });
  return forest;
}

}  // namespace ortboost::trees
