#include "trees/model/arrange.h"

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
      hash = (std::rotl(hash, 23) ^ std::rotl(Bits(vote), 32) ^ vote.output) * 0x9E3779B97F4A7C15;
    }
    const auto same = [](const Vote& a, const Vote& b) {
      return a.output == b.output && Bits(a) == Bits(b);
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

// Moves a forest's nodes out, and puts them back in order. It searches depth first with a stack of
// its own, since a tree may be deeper than the call stack allows.
class Arranger {
 public:
  Arranger(Forest& forest, const SplitNamer& name)
      : out_(forest),
        name_(name),
        splits_(std::exchange(forest.splits, {})),
        sets_(std::exchange(forest.sets, {})),
        leaves_(std::exchange(forest.leaves, {})),
        linear_(std::exchange(forest.linear, {})),
        covers_(std::exchange(forest.covers.splits, {})),
        leaf_numbers_(std::exchange(forest.leaf_numbers.splits, {})),
        pool_(leaves_, forest.leaves),
        nodes_(splits_.size()) {
    const auto fits = [](size_t size, size_t full) { return size == 0 || size == full; };
    Require(fits(covers_.size(), splits_.size()) && fits(leaf_numbers_.size(), splits_.size()) &&
                fits(linear_.terms.size(), leaves_.size()) &&
                linear_.fallbacks.size() == linear_.terms.size(),
            "the covers, leaf numbers or linear terms do not fit the trees");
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
    if (IsSplit(node) && nodes_[node].parents < 2) ++nodes_[node].parents;
  }

  // False for a reference that leads nowhere. Splits that no root reaches may hold such.
  bool IsSplit(NodeRef node) const { return !IsLeaf(node) && size_t(node) < splits_.size(); }

  void Push(NodeRef node) {
    if (IsLeaf(node) && LeafIndex(node) < leaves_.size()) return;
    Require(IsSplit(node), "a tree refers to a node that does not exist");
    if (nodes_[node].state == kOpen) Fail(name_(node), " is its own descendant (a cycle)");
    if (nodes_[node].state == kNew) stack_.push_back(node);
  }

  // Exporters write a category set as equality tests that share their true child. A link with a
  // second parent ends the chain, so that no member is copied twice.
  NodeRef ChainEnd(NodeRef first) const {
    const Split& head = splits_[first];
    if (head.mode != Mode::kEq || !covers_.empty() || !leaf_numbers_.empty()) return first;
    for (NodeRef last = first;;) {
      const NodeRef next = splits_[last].if_false;
      if (!IsSplit(next) || nodes_[next].parents > 1 || splits_[next].mode != Mode::kEq ||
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
    if (UsesSet(split.mode)) {
      if (size_t(split.set) >= sets_.size()) Fail(name_(first), " has no set");
      const auto set = sets_[size_t(split.set)];
      members_.assign(set.begin(), set.end());
    } else if (last != first) {
      members_.push_back(split.threshold);
      for (NodeRef link = first; link != last; ++links) {
        link = splits_[link].if_false;
        members_.push_back(splits_[link].threshold);
        split.missing_is_true |= splits_[link].missing_is_true;
      }
      split.mode = Mode::kMember;
    }
    if (split.mode == Mode::kMember) TidyMembers();
    if (UsesSet(split.mode)) split.set = out_.AddSet(members_);

    Node& node = nodes_[first];
    node.depth = links + std::max(Depth(split.if_true), Depth(split.if_false));
    node.placed = static_cast<NodeRef>(out_.splits.size());
    node.state = kDone;
    split.if_true = Placed(split.if_true);
    split.if_false = Placed(split.if_false);
    out_.splits.push_back(split);
    if (!covers_.empty()) out_.covers.splits.push_back(covers_[first]);
    if (!leaf_numbers_.empty()) out_.leaf_numbers.splits.push_back(leaf_numbers_[first]);
  }

  void TidyMembers() {
    std::erase_if(members_, [](double member) { return std::isnan(member); });
    std::ranges::sort(members_);
    members_.erase(std::unique(members_.begin(), members_.end()), members_.end());
  }

  // The new reference of a leaf, or of a split that has been emitted.
  NodeRef Placed(NodeRef node) {
    if (!IsLeaf(node)) return nodes_[node].placed;
    if (linear_.empty()) return pool_.Share(node);
    const uint32_t leaf = LeafIndex(node);
    out_.leaves.Append(leaves_[leaf]);
    out_.linear.terms.Append(linear_.terms[leaf]);
    out_.linear.fallbacks.push_back(linear_.fallbacks[leaf]);
    return LeafRef(out_.leaves.size() - 1);
  }

  Forest& out_;
  const SplitNamer& name_;
  const std::vector<Split> splits_;
  const Lists<double> sets_;
  const Lists<Vote> leaves_;
  const LinearLeaves linear_;
  const std::vector<Covers::OfSplit> covers_;
  const std::vector<LeafNumbers::OfSplit> leaf_numbers_;
  LeafPool pool_;
  std::vector<Node> nodes_;
  std::vector<NodeRef> stack_;
  std::vector<double> members_;
};

}  // namespace

size_t Arrange(Forest& forest, const SplitNamer& name) {
  Require(!forest.roots.empty(), "a forest needs at least one tree");
  Arranger arranger(forest, name);
  size_t depth = 0;
  for (NodeRef& root : forest.roots) {
    const NodeRef placed = arranger.Visit(root);
    depth = std::max(depth, arranger.Depth(root));
    root = placed;
  }
  return depth;
}

}  // namespace ortboost::trees
