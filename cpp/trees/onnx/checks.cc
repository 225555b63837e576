#include "trees/onnx/checks.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace ortboost::trees {
namespace {

// For each target, whether some tree votes for it on every one of its leaves.
std::vector<bool> AlwaysVoted(const Forest& forest) {
  std::vector<bool> always(forest.outputs);
  std::vector<uint32_t> voters(forest.outputs);
  // Arranging leaves each tree's own splits between the previous root and its root.
  NodeRef next = 0;
  for (const NodeRef root : forest.roots) {
    std::vector<NodeRef> leaves;
    bool shares_splits = !IsLeaf(root) && root < next;
    if (IsLeaf(root)) leaves.push_back(root);
    for (const NodeRef first = next; next <= root; ++next) {
      for (const NodeRef child : {forest.splits[next].if_true, forest.splits[next].if_false}) {
        if (IsLeaf(child)) leaves.push_back(child);
        shares_splits |= !IsLeaf(child) && child < first;
      }
    }
    if (shares_splits) continue;
    for (size_t i = 0; i < leaves.size(); ++i) {
      for (const Vote& vote : forest.leaves[LeafIndex(leaves[i])]) {
        if (i == 0 || voters[vote.output] == i) voters[vote.output] = i + 1;
      }
    }
    for (const Vote& vote : forest.leaves[LeafIndex(leaves[0])]) {
      if (voters[vote.output] == leaves.size()) always[vote.output] = true;
    }
  }
  return always;
}

}  // namespace

Reals::Reals(const TensorView& tensor, const std::string& name, Forest& forest) {
  if (tensor.type == DType::kFloat64) {
    doubles_ = tensor.Elements<double>();
    if (!doubles_.empty()) forest.precisions.thresholds = Precision::kFloat64;
  } else {
    Require(tensor.type == DType::kFloat32, name, " must be float32 or float64, not ", tensor.type);
    floats_ = tensor.Elements<float>();
  }
}

void RequireLength(const std::string& name, size_t found, const std::string& like,
                   size_t expected) {
  Require(found == expected, name, " has ", found, " entries, but ", like, " has ", expected);
}

uint32_t CheckedFeature(int64_t feature, const std::function<std::string()>& node) {
  if (feature < 0 || size_t(feature) >= kMaxFeatures) {
    Fail(node(), " has the feature id ", feature, ", outside 0 to ", kMaxFeatures - 1);
  }
  return static_cast<uint32_t>(feature);
}

uint32_t CheckedTargetCount(int64_t targets) {
  Require(targets >= 1 && size_t(targets) <= kMaxOutputs, "a forest has 1 to ", kMaxOutputs,
          " targets or classes, not ", targets);
  return static_cast<uint32_t>(targets);
}

void DisputeVotes(NodeContent& content) {
  const Forest& forest = content.forest;
  const OnnxHead& head = content.head;
  const auto weighs = [&](auto test) {
    return std::ranges::any_of(forest.leaves.items, test, &Vote::weight);
  };
  if (forest.aggregate != Aggregate::kSum &&
      weighs([](double weight) { return std::isnan(weight); })) {
    content.Dispute("a minimum or maximum over weights that are NaN");
  }
  if (head.form == ScoreForm::kRegression && forest.outputs == 1 &&
      head.transform != Transform::kNone && head.transform != Transform::kProbit) {
    content.Dispute("a transform on one column, which ONNX Runtime skips");
  }

  // We count a target without a vote as 0. ONNX Runtime drops its base value and, unless it has
  // one, bars it from being the label.
  bool unvoted_is_harmless = false;
  if (head.form == ScoreForm::kRegression) {
    unvoted_is_harmless = head.base_values.empty();
  } else if (head.labels.size() > 2) {
    const bool every_leaf_votes =
        std::ranges::adjacent_find(forest.leaves.bounds) == forest.leaves.bounds.end();
    unvoted_is_harmless = !head.base_values.empty() ||
                          (every_leaf_votes && !weighs([](double w) { return !(w > 0); }));
  }
  if (unvoted_is_harmless) return;
  const std::vector<bool> always = AlwaysVoted(forest);
  for (size_t target = 0; target < forest.outputs; ++target) {
    if (!always[target] && (head.form != ScoreForm::kRegression || head.base_values[target] != 0)) {
      content.Dispute(Concatenate("some rows may get no vote for target ", target));
      return;
    }
  }
}

}  // namespace ortboost::trees
