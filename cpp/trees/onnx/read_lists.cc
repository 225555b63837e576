// TreeEnsembleRegressor and TreeEnsembleClassifier: parallel lists keyed by (tree id, node id).
#include <algorithm>
#include <numeric>
#include <optional>

#include "core/error.h"
#include "trees/model/arrange.h"
#include "trees/onnx/checks.h"
#include "trees/onnx/names.h"

namespace ortboost::trees {
namespace {

using Ids = std::span<const int64_t>;

template <class Enum, size_t kCount>
Enum Parse(const char* attribute, std::string_view text,
           const std::array<std::string_view, kCount>& names) {
  const auto found = std::ranges::find(names, text);
  Require(found != names.end(), attribute, " has the unknown value '", text, "'");
  return static_cast<Enum>(found - names.begin());
}

// Empty for a leaf.
std::vector<std::optional<Mode>> ParseModes(std::span<const std::string_view> words) {
  std::vector<std::optional<Mode>> modes(words.size());
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] != kLeafName) modes[i] = Parse<Mode>("nodes_modes", words[i], kModeNames);
  }
  return modes;
}

// Finds a node's position in the lists from its ids.
class NodeIndex {
 public:
  NodeIndex(Ids trees, Ids nodes) : trees_(trees), nodes_(nodes), sorted_(trees.size()) {
    std::iota(sorted_.begin(), sorted_.end(), 0);
    const auto key = [this](uint32_t i) { return Key(i); };
    if (!std::ranges::is_sorted(sorted_, {}, key)) std::ranges::sort(sorted_, {}, key);
    const auto twin = std::ranges::adjacent_find(sorted_, {}, key);
    if (twin != sorted_.end()) Fail(Name(*twin), " is listed twice");
  }

  std::optional<size_t> Find(int64_t tree, int64_t node) {
    const std::pair wanted(tree, node);
    // Exporters number a tree's nodes from 0, so the last look-up predicts this one.
    size_t rank = node_zero_ + static_cast<size_t>(node);
    if (rank >= sorted_.size() || Key(sorted_[rank]) != wanted) {
      rank = std::ranges::lower_bound(sorted_, wanted, {}, [this](uint32_t i) { return Key(i); }) -
             sorted_.begin();
      if (rank == sorted_.size() || Key(sorted_[rank]) != wanted) return std::nullopt;
      node_zero_ = rank - static_cast<size_t>(node);
    }
    return sorted_[rank];
  }

  std::string Name(size_t i) const {
    return Concatenate("node ", nodes_[i], " of tree ", trees_[i]);
  }

 private:
  std::pair<int64_t, int64_t> Key(size_t i) const { return {trees_[i], nodes_[i]}; }

  Ids trees_, nodes_;
  std::vector<uint32_t> sorted_;
  size_t node_zero_ = 0;
};

class ListReader {
 public:
  // `prefix` is "target" or "class".
  ListReader(const TreeAttributes& attributes, std::string prefix, int64_t targets)
      : attributes_(attributes), prefix_(std::move(prefix)) {
    OnnxHead& head = content_.head;
    content_.forest.outputs = CheckedTargetCount(targets);
    head.transform = Parse<Transform>(
        "post_transform", attributes.String("post_transform").value_or("NONE"), kTransformNames);
    const Reals base_values = ReadReals("base_values");
    for (size_t i = 0; i < base_values.size(); ++i) head.base_values.push_back(base_values[i]);
  }

  NodeContent Read() && {
    trees_ = attributes_.Ints("nodes_treeids");
    Require(trees_.size() <= kMaxNodes, trees_.size(), " nodes exceed the limit of ", kMaxNodes);
    NodeIndex index(trees_, NodeList("nodes_nodeids"));
    ReadNodes(index);
    ReadVotes(index);
    content_.depth = Arrange(content_.forest, [&](size_t split) {
      return index.Name(std::ranges::find(refs_, NodeRef(split)) - refs_.begin());
    });
    return std::move(content_);
  }

 private:
  Reals ReadReals(const std::string& name) {
    const std::string tensor_name = name + "_as_tensor";
    const std::span<const float> list = attributes_.Floats(name.c_str());
    const std::optional<TensorView> tensor = attributes_.Tensor(tensor_name.c_str());
    if (!tensor) return Reals(list);
    Require(list.empty(), name, " and ", tensor_name, " are both given");
    return {*tensor, tensor_name, content_.forest};
  }

  Ids NodeList(const char* name) const {
    const Ids list = attributes_.Ints(name);
    RequireLength(name, list.size(), "nodes_treeids", trees_.size());
    return list;
  }

  void ReadNodes(NodeIndex& index) {
    const auto modes = ParseModes(attributes_.Strings("nodes_modes"));
    RequireLength("nodes_modes", modes.size(), "nodes_treeids", trees_.size());
    values_ = ReadReals("nodes_values");
    RequireLength("nodes_values", values_.size(), "nodes_treeids", trees_.size());
    const Ids features = NodeList("nodes_featureids");
    const Ids if_true = NodeList("nodes_truenodeids"), if_false = NodeList("nodes_falsenodeids");
    const Ids missing = attributes_.Ints("nodes_missing_value_tracks_true");

    NodeRef splits = 0;
    refs_.reserve(modes.size());
    for (const auto& mode : modes) refs_.push_back(mode ? splits++ : LeafRef(leaf_count_++));
    FindRoots();

    content_.forest.splits.reserve(splits);
    for (size_t i = 0; i < modes.size(); ++i) {
      const std::optional<Mode> mode = modes[i];
      if (!mode) continue;
      const auto child = [&](int64_t id) {
        const std::optional<size_t> found = index.Find(trees_[i], id);
        if (!found) Fail(index.Name(i), " has the child ", id, ", which does not exist");
        return refs_[*found];
      };
      content_.forest.splits.push_back({{values_[i]},
                                        CheckedFeature(features[i], [&] { return index.Name(i); }),
                                        child(if_true[i]),
                                        child(if_false[i]),
                                        *mode,
                                        i < missing.size() && missing[i] == 1});
    }
  }

  // A tree's root is the first of its nodes in the list.
  void FindRoots() {
    std::vector<size_t> starts;
    for (size_t i = 0; i < trees_.size(); ++i) {
      if (i == 0 || trees_[i] != trees_[i - 1]) starts.push_back(i);
    }
    const auto tree = [this](size_t i) { return trees_[i]; };
    std::ranges::stable_sort(starts, {}, tree);
    const auto repeats = std::ranges::unique(starts, {}, tree);
    if (!repeats.empty()) content_.Dispute("the nodes of different trees are interleaved");
    starts.erase(repeats.begin(), repeats.end());
    std::ranges::sort(starts);
    for (const size_t start : starts) {
      if (trees_[start] < 0) content_.Dispute("a negative tree id");
      content_.forest.roots.push_back(refs_[start]);
    }
  }

  void ReadVotes(NodeIndex& index) {
    const std::string trees_name = prefix_ + "_treeids";
    const Ids trees = attributes_.Ints(trees_name.c_str());
    Require(trees.size() <= kMaxVotes, trees.size(), " weights exceed the limit of ", kMaxVotes);
    const auto list = [&](const std::string& name) {
      const Ids ids = attributes_.Ints(name.c_str());
      RequireLength(name, ids.size(), trees_name, trees.size());
      return ids;
    };
    const Ids nodes = list(prefix_ + "_nodeids"), targets = list(prefix_ + "_ids");
    const Reals weights = ReadReals(prefix_ + "_weights");
    RequireLength(prefix_ + "_weights", weights.size(), trees_name, trees.size());

    // A counting sort by leaf, which keeps each leaf's votes in file order.
    Lists<Vote>& leaves = content_.forest.leaves;
    leaves.bounds.assign(leaf_count_ + 1, 0);
    std::vector<NodeRef> voters(trees.size());
    for (size_t i = 0; i < trees.size(); ++i) {
      const std::optional<size_t> node = index.Find(trees[i], nodes[i]);
      if (!node)
        Fail("a weight is for node ", nodes[i], " of tree ", trees[i], ", which does not exist");
      if (targets[i] < 0 || targets[i] >= content_.forest.outputs) {
        Fail(index.Name(*node), " votes for ", prefix_, " ", targets[i], ", outside 0 to ",
             content_.forest.outputs - 1);
      }
      voters[i] = refs_[*node];
      if (IsLeaf(voters[i])) ++leaves.bounds[LeafIndex(voters[i]) + 1];
    }
    std::partial_sum(leaves.bounds.begin(), leaves.bounds.end(), leaves.bounds.begin());
    leaves.items.resize(leaves.bounds.back());
    std::vector<uint32_t> next = leaves.bounds;
    for (size_t i = 0; i < trees.size(); ++i) {
      if (!IsLeaf(voters[i])) continue;
      leaves.items[next[LeafIndex(voters[i])]++] = {static_cast<uint32_t>(targets[i]), weights[i]};
    }
    if (content_.forest.outputs == 1) {
      DropRepeatedLeafIds();
      DisputeOneTargetLeaves();
    }
  }

  // For `decision_leaf` and `decision_path`, skl2onnx makes each leaf's weight its node id, and
  // lists that once for each class. It means the id, which is also what ONNX Runtime reads.
  void DropRepeatedLeafIds() {
    Lists<Vote>& leaves = content_.forest.leaves;
    if (leaves.items.size() <= leaf_count_) return;
    const Ids ids = NodeList("nodes_nodeids");
    Lists<Vote> once;
    for (size_t i = 0; i < refs_.size(); ++i) {
      if (!IsLeaf(refs_[i])) continue;
      const std::span<const Vote> votes = leaves[LeafIndex(refs_[i])];
      const auto is_id = [&](const Vote& vote) { return vote.weight == double(ids[i]); };
      if (votes.empty() || !std::ranges::all_of(votes, is_id)) return;
      once.Append(votes.first(1));
    }
    leaves = std::move(once);
  }

  // With one target, ONNX Runtime reads a leaf's first weight, or failing that its threshold.
  void DisputeOneTargetLeaves() {
    for (size_t i = 0; i < refs_.size(); ++i) {
      if (!IsLeaf(refs_[i])) continue;
      const size_t votes = content_.forest.leaves[LeafIndex(refs_[i])].size();
      if (votes > 1 || (votes == 0 && (values_[i] != 0 || !sums_))) {
        content_.Dispute("a leaf without exactly one weight for the only target");
      }
    }
  }

  const TreeAttributes& attributes_;
  const std::string prefix_;
  const bool sums_ = attributes_.String("aggregate_function").value_or("SUM") == "SUM";
  NodeContent content_;
  Ids trees_;
  Reals values_;
  std::vector<NodeRef> refs_;
  size_t leaf_count_ = 0;
};

void DisputeBaseValues(NodeContent& content) {
  const Forest& forest = content.forest;
  OnnxHead& head = content.head;
  if (head.base_values.empty() || head.base_values.size() == forest.outputs) return;
  content.Dispute(Concatenate(head.base_values.size(), " base values for ", forest.outputs,
                              forest.outputs == 1 ? " sum" : " sums"));
  head.base_values.resize(forest.outputs);
}

// Most exporters write two classes as one sum, with every weight on class 0.
void ReadTwoClasses(NodeContent& content) {
  Forest& forest = content.forest;
  OnnxHead& head = content.head;
  const auto votes_for = [&](uint32_t target) {
    return std::ranges::count(forest.leaves.items, target, &Vote::output) > 0;
  };
  if (votes_for(1)) {
    if (votes_for(0)) return;
    content.Dispute("two classes with weights for the second only");
    for (Vote& vote : forest.leaves.items) vote.output = 0;
  }
  forest.outputs = 1;
  head.form = head.base_values.empty() ? FormOfOneSum(forest, head.transform) : ScoreForm::kMargin;
  if (head.transform != Transform::kNone && head.transform != Transform::kLogistic) {
    content.Dispute("two classes with one sum, and a transform other than LOGISTIC");
  }
}

}  // namespace

ScoreForm FormOfOneSum(const Forest& forest, Transform transform) {
  const bool is_probability = transform == Transform::kNone && !HasNegativeWeights(forest);
  return is_probability ? ScoreForm::kProbability : ScoreForm::kMargin;
}

NodeContent ReadRegressor(const TreeAttributes& attributes) {
  const auto aggregate =
      Parse<uint8_t>("aggregate_function", attributes.String("aggregate_function").value_or("SUM"),
                     kAggregateNames);
  const std::optional<int64_t> targets = attributes.Int("n_targets");
  NodeContent content = ListReader(attributes, "target", targets.value_or(1)).Read();
  SetAggregate(aggregate, content.forest, content.head);
  DisputeBaseValues(content);
  DisputeVotes(content);
  return content;
}

NodeContent ReadClassifier(const TreeAttributes& attributes) {
  std::vector<int64_t> labels(attributes.Strings("classlabels_strings").size());
  std::iota(labels.begin(), labels.end(), 0);
  if (labels.empty()) {
    const Ids integers = attributes.Ints("classlabels_int64s");
    labels.assign(integers.begin(), integers.end());
  }
  Require(!labels.empty(), "a classifier needs class labels");
  NodeContent content = ListReader(attributes, "class", std::ssize(labels)).Read();
  content.head.labels = labels;
  content.head.form = ScoreForm::kPerClass;
  if (labels.size() == 1) content.Dispute("a classifier with one class");
  if (labels.size() == 2) ReadTwoClasses(content);
  DisputeBaseValues(content);
  DisputeVotes(content);
  return content;
}

}  // namespace ortboost::trees
