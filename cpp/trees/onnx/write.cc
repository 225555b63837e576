#include "trees/onnx/write.h"

#include <cmath>
#include <limits>
#include <unordered_map>

#include "core/error.h"
#include "trees/onnx/names.h"

namespace ortboost::trees {
namespace {

using Ints = std::vector<int64_t>;
using RealList = std::vector<double>;

// A set as a chain of equality tests, the only form that the older operators have. An empty set
// becomes a test against NaN.
struct Chain {
  Mode mode;
  std::span<const double> operands;

  Chain(const Forest& forest, const Split& split)
      : mode(split.mode), operands(forest.OperandsOf(split)) {
    static constexpr double kNever = NAN;
    if (mode != Mode::kMember) return;
    mode = Mode::kEq;
    if (operands.empty()) operands = {&kNever, 1};
  }
};

// ONNX Runtime joins an equality test and the next on its false side if their true sides look
// alike, but it compares only the first weight of a leaf, and no flag for missing values. This is
// true of every such pair that it would join wrongly, and of few others.
bool MayBeJoinedWrongly(const Forest& forest, const Split& split) {
  const auto is_equality = [](const Split& test) {
    return test.mode == Mode::kEq || test.mode == Mode::kMember;
  };
  if (!is_equality(split) || IsLeaf(split.if_false)) return false;
  const Split& next = forest.splits[split.if_false];
  if (!is_equality(next) || next.feature != split.feature) return false;
  const NodeRef one = split.if_true, other = next.if_true;
  if (one == other) return next.missing_is_true && !split.missing_is_true;
  if (IsLeaf(one) != IsLeaf(other)) return false;
  if (!IsLeaf(one)) return forest.splits[one].feature == forest.splits[other].feature;
  const auto votes = forest.leaves[LeafIndex(one)], other_votes = forest.leaves[LeafIndex(other)];
  return votes.empty() || other_votes.empty() || votes[0].weight == other_votes[0].weight;
}

// A leaf of the split's own tree votes for the outputs that the tree's other leaves do.
NodeRef AnyLeafBelow(const Forest& forest, const Split& split) {
  NodeRef node = split.if_true;
  while (!IsLeaf(node)) node = forest.splits[node].if_true;
  return node;
}

// The forest with a split that no value passes between the two tests of each such pair.
Forest KeepEqualitiesApart(const Forest& forest) {
  Forest apart = forest;
  apart.splits.clear();
  std::vector<NodeRef> moved;
  const auto place_of = [&](NodeRef node) { return IsLeaf(node) ? node : moved[node]; };
  for (const Split& original : forest.splits) {
    Split split = original;
    split.if_true = place_of(original.if_true);
    split.if_false = place_of(original.if_false);
    if (MayBeJoinedWrongly(forest, original)) {
      constexpr double kBelowAll = -std::numeric_limits<double>::infinity();
      const NodeRef never = AnyLeafBelow(forest, original);
      apart.splits.push_back({{kBelowAll}, split.feature, never, split.if_false, Mode::kLt, false});
      split.if_false = NodeRef(apart.splits.size() - 1);
    }
    moved.push_back(NodeRef(apart.splits.size()));
    apart.splits.push_back(split);
  }
  for (NodeRef& root : apart.roots) root = place_of(root);
  return apart;
}

class ListWriter {
 public:
  explicit ListWriter(const Forest& forest) : forest_(forest) {}

  // Numbers the nodes breadth first. Each use of a leaf is a node of its own, while a shared split
  // stays shared.
  void AddTree(int64_t tree, NodeRef root) {
    queue_.clear();
    split_ids_.clear();
    next_id_ = 0;
    Id(root);
    for (size_t done = 0; done < queue_.size();) {
      const auto [node, id] = queue_[done++];
      IsLeaf(node) ? AddLeaf(tree, id, node) : AddSplit(tree, id, forest_.splits[node]);
    }
    Require(trees_.size() <= 2 * kMaxNodes, "the forest is too large for this operator");
  }

  AttributeMap Attributes() && {
    AttributeMap out;
    out["nodes_treeids"] = std::move(trees_);
    out["nodes_nodeids"] = std::move(ids_);
    out["nodes_featureids"] = std::move(features_);
    out["nodes_modes"] = std::move(modes_);
    out["nodes_values"] = std::move(values_);
    out["nodes_truenodeids"] = std::move(if_true_);
    out["nodes_falsenodeids"] = std::move(if_false_);
    out["nodes_missing_value_tracks_true"] = std::move(missing_);
    out["target_treeids"] = std::move(vote_trees_);
    out["target_nodeids"] = std::move(vote_ids_);
    out["target_ids"] = std::move(targets_);
    out["target_weights"] = std::move(weights_);
    return out;
  }

 private:
  int64_t Id(NodeRef node) {
    const int64_t id = next_id_;
    if (!IsLeaf(node)) {
      const auto [known, is_new] = split_ids_.try_emplace(node, id);
      if (!is_new) return known->second;
    }
    queue_.emplace_back(node, id);
    next_id_ += IsLeaf(node) ? 1 : std::ssize(Chain(forest_, forest_.splits[node]).operands);
    return id;
  }

  void AddNode(int64_t tree, int64_t id, std::string_view mode, const Split& split) {
    trees_.push_back(tree);
    ids_.push_back(id);
    modes_.push_back(mode);
    features_.push_back(split.feature);
    values_.push_back(split.threshold);
    if_true_.push_back(split.if_true);
    if_false_.push_back(split.if_false);
    missing_.push_back(split.missing_is_true);
  }

  void AddSplit(int64_t tree, int64_t id, const Split& split) {
    const Chain chain(forest_, split);
    Split link = split;
    link.if_true = NodeRef(Id(split.if_true));
    for (const double& operand : chain.operands) {
      link.threshold = operand;
      link.if_false = NodeRef(&operand == &chain.operands.back() ? Id(split.if_false) : id + 1);
      AddNode(tree, id++, kModeNames[size_t(chain.mode)], link);
    }
  }

  void AddLeaf(int64_t tree, int64_t id, NodeRef leaf) {
    AddNode(tree, id, kLeafName, {});
    for (const Vote& vote : forest_.leaves[LeafIndex(leaf)]) {
      vote_trees_.push_back(tree);
      vote_ids_.push_back(id);
      targets_.push_back(vote.output);
      weights_.push_back(vote.weight);
    }
  }

  const Forest& forest_;
  std::vector<std::pair<NodeRef, int64_t>> queue_;
  std::unordered_map<NodeRef, int64_t> split_ids_;
  int64_t next_id_ = 0;
  std::vector<std::string_view> modes_;
  Ints trees_, ids_, features_, if_true_, if_false_, missing_, vote_trees_, vote_ids_, targets_;
  RealList values_, weights_;
};

}  // namespace

AttributeMap WriteRegressor(const Forest& source, const OnnxHead& head) {
  const Forest forest = KeepEqualitiesApart(source);
  ListWriter writer(forest);
  for (size_t tree = 0; tree < forest.roots.size(); ++tree) {
    writer.AddTree(int64_t(tree), forest.roots[tree]);
  }
  AttributeMap out = std::move(writer).Attributes();
  out["n_targets"] = int64_t{forest.outputs};
  out["aggregate_function"] = std::string(kAggregateNames[AggregateCode(forest, head)]);
  out["post_transform"] = std::string(kTransformNames[size_t(head.transform)]);
  if (!head.base_values.empty()) out["base_values"] = head.base_values;
  return out;
}

AttributeMap WriteEnsemble(const Forest& source, const OnnxHead& head) {
  const Forest forest = KeepEqualitiesApart(source);
  Require(head.form == ScoreForm::kRegression && head.base_values.empty(),
          "ai.onnx.ml 5 has no tree operator with labels or base values");
  Ints features, modes, missing, roots, targets;
  RealList thresholds, members, weights;
  struct Children {
    Ints ids, is_leaf;
  } if_true, if_false;

  std::vector<int64_t> first_link;
  const auto add_leaf = [&](NodeRef leaf) {
    const auto votes = forest.leaves[LeafIndex(leaf)];
    Require(votes.size() == 1, "ai.onnx.ml 5 has no leaves with ", votes.size(), " weights");
    targets.push_back(votes[0].output);
    weights.push_back(votes[0].weight);
    return std::ssize(targets) - 1;
  };
  // Each use of a leaf gets its own entry, as ONNX Runtime misreads a root with one leaf twice.
  const auto add_split = [&](const Split& split) {
    const auto id = [&](NodeRef node) { return IsLeaf(node) ? add_leaf(node) : first_link[node]; };
    Chain chain(forest, split);
    // ONNX Runtime rounds the input of a large set, so a chain is better. But it refuses a split
    // with several parents, which a chain would make of its true child.
    if (chain.operands.size() > 1 && !IsLeaf(split.if_true)) {
      members.insert(members.end(), chain.operands.begin(), chain.operands.end());
      members.push_back(NAN);
      chain.mode = Mode::kMember;
      chain.operands = chain.operands.first(1);
    }
    const int64_t first = std::ssize(features), true_id = id(split.if_true);
    for (const double& operand : chain.operands) {
      const bool last = &operand == &chain.operands.back();
      features.push_back(split.feature);
      modes.push_back(int64_t(chain.mode));
      thresholds.push_back(operand);
      missing.push_back(split.missing_is_true);
      if_true.ids.push_back(true_id);
      if_true.is_leaf.push_back(IsLeaf(split.if_true));
      if_false.ids.push_back(last ? id(split.if_false) : std::ssize(features));
      if_false.is_leaf.push_back(last && IsLeaf(split.if_false));
    }
    return first;
  };
  first_link.reserve(forest.splits.size());
  for (const Split& split : forest.splits) first_link.push_back(add_split(split));
  for (const NodeRef root : forest.roots) {
    roots.push_back(IsLeaf(root) ? add_split({{0}, 0, root, root, Mode::kLeq, false})
                                 : first_link[root]);
  }
  return {{"n_targets", int64_t{forest.outputs}},
          {"aggregate_function", int64_t{AggregateCode(forest, head)}},
          {"post_transform", int64_t(head.transform)},
          {"tree_roots", roots},
          {"nodes_featureids", features},
          {"nodes_modes", modes},
          {"nodes_splits", thresholds},
          {"membership_values", members},
          {"nodes_missing_value_tracks_true", missing},
          {"nodes_truenodeids", if_true.ids},
          {"nodes_trueleafs", if_true.is_leaf},
          {"nodes_falsenodeids", if_false.ids},
          {"nodes_falseleafs", if_false.is_leaf},
          {"leaf_targetids", targets},
          {"leaf_weights", weights}};
}

}  // namespace ortboost::trees
