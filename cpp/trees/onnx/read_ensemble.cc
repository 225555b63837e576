// TreeEnsemble of ai.onnx.ml 5: splits and leaves in separate lists, linked by position.
#include <cmath>

#include "core/error.h"
#include "trees/model/arrange.h"
#include "trees/onnx/checks.h"

namespace ortboost::trees {
namespace {

Reals ReadReals(const TreeAttributes& attributes, const char* name, Forest& forest) {
  const std::optional<TensorView> tensor = attributes.Tensor(name);
  return tensor ? Reals(*tensor, name, forest) : Reals();
}

template <class Enum>
Enum Code(const char* name, int64_t code, Enum last) {
  Require(code >= 0 && code <= int64_t(last), name, " has the unknown value ", code);
  return static_cast<Enum>(code);
}

std::string Name(size_t node) { return Concatenate("node ", node); }

void ReadLeaves(const TreeAttributes& attributes, Forest& forest) {
  const auto targets = attributes.Ints("leaf_targetids");
  const Reals weights = ReadReals(attributes, "leaf_weights", forest);
  RequireLength("leaf_weights", weights.size(), "leaf_targetids", targets.size());
  Require(targets.size() <= kMaxNodes, targets.size(), " leaves exceed the limit of ", kMaxNodes);
  for (size_t i = 0; i < targets.size(); ++i) {
    Require(targets[i] >= 0 && targets[i] < forest.outputs, "leaf ", i, " votes for target ",
            targets[i], ", outside 0 to ", forest.outputs - 1);
    forest.leaves.items.push_back({static_cast<uint32_t>(targets[i]), weights[i]});
    forest.leaves.Close();
  }
}

// Sets are runs that end in NaN, in the order of their nodes.
void ReadSets(const TreeAttributes& attributes, Forest& forest) {
  const Reals members = ReadReals(attributes, "membership_values", forest);
  Require(members.size() <= kMaxNodes, members.size(), " members exceed the limit of ", kMaxNodes);
  for (size_t i = 0; i < members.size(); ++i) {
    if (!std::isnan(members[i])) forest.sets.items.push_back(members[i]);
    if (std::isnan(members[i]) || i + 1 == members.size()) forest.sets.Close();
  }
}

void ReadSplits(const TreeAttributes& attributes, Forest& forest) {
  const auto features = attributes.Ints("nodes_featureids");
  const size_t count = features.size();
  Require(count <= kMaxNodes, count, " nodes exceed the limit of ", kMaxNodes);
  const auto list = [&](const char* name) {
    const auto ids = attributes.Ints(name);
    RequireLength(name, ids.size(), "nodes_featureids", count);
    return ids;
  };
  const auto if_true = list("nodes_truenodeids"), true_is_leaf = list("nodes_trueleafs");
  const auto if_false = list("nodes_falsenodeids"), false_is_leaf = list("nodes_falseleafs");
  const auto missing = attributes.Ints("nodes_missing_value_tracks_true");
  const Reals thresholds = ReadReals(attributes, "nodes_splits", forest);
  RequireLength("nodes_splits", thresholds.size(), "nodes_featureids", count);
  const TensorView mode_tensor = attributes.Tensor("nodes_modes").value_or(TensorView{});
  Require(mode_tensor.type == DType::kUint8, "nodes_modes must be a uint8 tensor");
  const auto modes = mode_tensor.Elements<uint8_t>();
  RequireLength("nodes_modes", modes.size(), "nodes_featureids", count);

  uint32_t sets = 0;
  for (size_t i = 0; i < count; ++i) {
    const auto child = [&](int64_t id, bool is_leaf) {
      Require(size_t(id) < (is_leaf ? forest.leaves.size() : count), "node ", i,
              is_leaf ? " has the leaf " : " has the child ", id, ", which does not exist");
      return is_leaf ? LeafRef(id) : NodeRef(id);
    };
    const Mode mode = Code("nodes_modes", modes[i], Mode::kMember);
    forest.splits.push_back({{thresholds[i]},
                             CheckedFeature(features[i], [i] { return Name(i); }),
                             child(if_true[i], true_is_leaf[i] != 0),
                             child(if_false[i], false_is_leaf[i] != 0),
                             mode,
                             i < missing.size() && missing[i] == 1});
    if (mode == Mode::kMember) forest.splits.back().set = SetIndex(sets++);
  }
  Require(sets == forest.sets.size(), "membership_values has ", forest.sets.size(), " sets for ",
          sets, " membership tests");
}

}  // namespace

NodeContent ReadEnsemble(const TreeAttributes& attributes) {
  NodeContent content;
  Forest& forest = content.forest;
  OnnxHead& head = content.head;
  forest.outputs = CheckedTargetCount(attributes.Int("n_targets").value_or(0));
  const int64_t aggregate = attributes.Int("aggregate_function").value_or(1);
  SetAggregate(Code("aggregate_function", aggregate, uint8_t(Aggregate::kMax)), forest, head);
  head.transform =
      Code("post_transform", attributes.Int("post_transform").value_or(0), Transform::kProbit);
  if (head.transform == Transform::kSoftmax || head.transform == Transform::kLogistic) {
    content.Dispute("ONNX Runtime swaps the codes of SOFTMAX and LOGISTIC in this operator");
  }
  ReadLeaves(attributes, forest);
  ReadSets(attributes, forest);
  ReadSplits(attributes, forest);
  for (const int64_t root : attributes.Ints("tree_roots")) {
    Require(size_t(root) < forest.splits.size(), "the root ", root, " does not exist");
    forest.roots.push_back(static_cast<NodeRef>(root));
  }
  content.depth = Arrange(forest, Name);
  DisputeVotes(content);
  return content;
}

}  // namespace ortboost::trees
