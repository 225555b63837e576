#include "trees/model/builder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/error.h"

namespace ortboost::trees {
namespace {

// Gives equal leaves one index. Random forest classifiers have a handful of distinct ones.
class LeafPool {
 public:
  LeafPool(const Lists<Vote>& source, Lists<Vote>& shared)
      : source_(source), shared_(shared), slots_(std::bit_ceil(2 * source.size() + 1), kEmpty) {}

  NodeRef Share(NodeRef leaf) {
    const std::span<const Vote> votes = source_[LeafIndex(leaf)];
    uint64_t hash = 0;
    for (const Vote& vote : votes) {
      hash = (std::rotl(hash, 23) ^ std::rotl(Bits(vote), 32) ^ vote.target) * 0x9E3779B97F4A7C15;
    }
    const auto same = [](const Vote& a, const Vote& b) {
      return a.target == b.target && Bits(a) == Bits(b);
    };
    for (size_t slot = hash >> 32;; ++slot) {
      uint32_t& index = slots_[slot & (slots_.size() - 1)];
      if (index == kEmpty) {
        index = static_cast<uint32_t>(shared_.size());
        shared_.Append(votes);
      }
      if (std::ranges::equal(shared_[index], votes, same)) return LeafRef(index);
    }
  }

 private:
  static constexpr uint32_t kEmpty = UINT32_MAX;
  static uint64_t Bits(const Vote& vote) { return std::bit_cast<uint64_t>(vote.weight); }

  const Lists<Vote>& source_;
  Lists<Vote>& shared_;
  std::vector<uint32_t> slots_;
};

class Arranger {
 public:
  Arranger(Forest& forest, const std::function<std::string(size_t)>& name)
      : out_(forest),
        name_(name),
        splits_(std::exchange(forest.splits, {})),
        sets_(std::exchange(forest.sets, {})),
        leaves_(std::exchange(forest.leaves, {})),
        pool_(leaves_, forest.leaves),
        nodes_(splits_.size()) {
    out_.splits.reserve(splits_.size());
    for (const NodeRef root : forest.roots) CountParent(root);
    for (const Split& split : splits_) {
      CountParent(split.if_true);
      CountParent(split.if_false);
    }
  }

  // Emits the splits under `root`, children first, and returns its new reference.
  NodeRef Visit(NodeRef root) {
    Push(root);
    while (!stack_.empty()) {
      const NodeRef top = stack_.back();
      Node& node = nodes_[top];
      if (node.state == kNew) {
        node.state = kOpen;
        Push(splits_[ChainEnd(top)].if_false);
        Push(splits_[top].if_true);
        continue;
      }
      if (node.state == kOpen) Emit(top);
      stack_.pop_back();
    }
    return Placed(root);
  }

  size_t Depth(NodeRef node) const { return IsLeaf(node) ? 0 : nodes_[node].depth; }

 private:
  enum State : uint8_t { kNew, kOpen, kDone };
  struct Node {
    NodeRef placed = 0;
    uint32_t depth = 0;
    State state = kNew;
    uint8_t parents = 0;  // Counted up to two.
  };

  void CountParent(NodeRef node) {
    if (!IsLeaf(node) && nodes_[node].parents < 2) ++nodes_[node].parents;
  }

  void Push(NodeRef node) {
    if (IsLeaf(node)) return;
    if (nodes_[node].state == kOpen) Fail(name_(node), " is its own descendant (a cycle)");
    if (nodes_[node].state == kNew) stack_.push_back(node);
  }

  // Exporters write a category set as equality tests that share their true child. A link with a
  // second parent ends the chain, so that no member is copied twice.
  NodeRef ChainEnd(NodeRef first) const {
    const Split& head = splits_[first];
    if (head.mode != Mode::kEq) return first;
    for (NodeRef last = first;;) {
      const NodeRef next = splits_[last].if_false;
      if (IsLeaf(next) || nodes_[next].parents > 1 || splits_[next].mode != Mode::kEq ||
          splits_[next].feature != head.feature || splits_[next].if_true != head.if_true) {
        return last;
      }
      last = next;
    }
  }

  void Emit(NodeRef first) {
    const NodeRef last = ChainEnd(first);
    Split split = splits_[first];
    split.if_false = splits_[last].if_false;
    members_.clear();
    size_t links = 1;
    if (split.mode == Mode::kMember) {
      const auto set = sets_[static_cast<size_t>(split.operand)];
      members_.assign(set.begin(), set.end());
    } else if (last != first) {
      members_.push_back(split.operand);
      for (NodeRef link = first; link != last; ++links) {
        link = splits_[link].if_false;
        members_.push_back(splits_[link].operand);
        split.missing_is_true |= splits_[link].missing_is_true;
      }
      split.mode = Mode::kMember;
    }
    if (split.mode == Mode::kMember) split.operand = EmitSet();

    Node& node = nodes_[first];
    node.depth = links + std::max(Depth(split.if_true), Depth(split.if_false));
    node.placed = static_cast<NodeRef>(out_.splits.size());
    node.state = kDone;
    split.if_true = Placed(split.if_true);
    split.if_false = Placed(split.if_false);
    out_.splits.push_back(split);
  }

  double EmitSet() {
    std::erase_if(members_, [](double member) { return std::isnan(member); });
    std::ranges::sort(members_);
    members_.erase(std::unique(members_.begin(), members_.end()), members_.end());
    out_.sets.Append(members_);
    return static_cast<double>(out_.sets.size() - 1);
  }

  NodeRef Placed(NodeRef node) { return IsLeaf(node) ? pool_.Share(node) : nodes_[node].placed; }

  Forest& out_;
  const std::function<std::string(size_t)>& name_;
  const std::vector<Split> splits_;
  const Lists<double> sets_;
  const Lists<Vote> leaves_;
  LeafPool pool_;
  std::vector<Node> nodes_;
  std::vector<NodeRef> stack_;
  std::vector<double> members_;
};

// For each target, whether some tree votes for it on every one of its leaves.
std::vector<bool> AlwaysVoted(const Forest& forest) {
  std::vector<bool> always(forest.targets);
  std::vector<uint32_t> voters(forest.targets);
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
        if (i == 0 || voters[vote.target] == i) voters[vote.target] = i + 1;
      }
    }
    for (const Vote& vote : forest.leaves[LeafIndex(leaves[0])]) {
      if (voters[vote.target] == leaves.size()) always[vote.target] = true;
    }
  }
  return always;
}

}  // namespace

Reals::Reals(const TensorView& tensor, const std::string& name) {
  if (tensor.type == DType::kFloat64) {
    doubles_ = tensor.Elements<double>();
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
  Require(targets >= 1 && size_t(targets) <= kMaxTargets, "a forest has 1 to ", kMaxTargets,
          " targets or classes, not ", targets);
  return static_cast<uint32_t>(targets);
}

void Arrange(Reading& reading, const std::function<std::string(size_t)>& name) {
  Require(!reading.forest.roots.empty(), "a forest needs at least one tree");
  Arranger arranger(reading.forest, name);
  for (NodeRef& root : reading.forest.roots) {
    const NodeRef placed = arranger.Visit(root);
    reading.depth = std::max(reading.depth, arranger.Depth(root));
    root = placed;
  }
}

void DisputeVotes(Reading& reading) {
  const Forest& forest = reading.forest;
  const auto weighs = [&](auto test) {
    return std::ranges::any_of(forest.leaves.items, test, &Vote::weight);
  };
  if (!forest.Sums() && weighs([](double weight) { return std::isnan(weight); })) {
    reading.Dispute("a minimum or maximum over weights that are NaN");
  }
  if (forest.head == Head::kRegression && forest.targets == 1 &&
      forest.transform != Transform::kNone && forest.transform != Transform::kProbit) {
    reading.Dispute("a transform on one column, which ONNX Runtime skips");
  }

  // We count a target without a vote as 0. ONNX Runtime drops its base value and, unless it has
  // one, bars it from being the label.
  bool unvoted_is_harmless = false;
  if (forest.head == Head::kRegression) {
    unvoted_is_harmless = forest.base_values.empty();
  } else if (forest.labels.size() > 2) {
    const bool every_leaf_votes =
        std::ranges::adjacent_find(forest.leaves.bounds) == forest.leaves.bounds.end();
    unvoted_is_harmless = !forest.base_values.empty() ||
                          (every_leaf_votes && !weighs([](double w) { return !(w > 0); }));
  }
  if (unvoted_is_harmless) return;
  const std::vector<bool> always = AlwaysVoted(forest);
  for (size_t target = 0; target < forest.targets; ++target) {
    if (!always[target] && (forest.head != Head::kRegression || forest.base_values[target] != 0)) {
      reading.Dispute(Concatenate("some rows may get no vote for target ", target));
      return;
    }
  }
}

}  // namespace ortboost::trees
