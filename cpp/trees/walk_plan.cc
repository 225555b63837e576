#include <algorithm>

#include "core/error.h"
#include "trees/walk.h"

namespace ortboost::trees {
namespace {

// A split has one cut in the common case, and becomes a binary search over its cuts otherwise.
template <class Real, class Link>
class NodeWriter {
 public:
  using Node = WalkNode<Real, Link>;

  NodeWriter(const Forest& forest, const LeafTable<Real>& leaves, int column_bits, size_t count)
      : forest_(forest), leaves_(leaves), column_bits_(column_bits), nodes_(count), free_(count) {
    heads_.reserve(forest.splits.size());
  }

  void AddSplit(const Cuts<Real>& cuts, uint32_t column) {
    heads_.push_back(Search(cuts, column, 0, cuts.cuts().size()));
  }

  std::vector<Node> AddRoots() && {
    for (size_t tree = 0; tree < forest_.roots.size(); ++tree) Place(tree, forest_.roots[tree]);
    return std::move(nodes_);
  }

 private:
  // The node that tells apart keys above `low` to `high` of the cuts. It recurses on halves of
  // one split's cuts, never on the tree.
  Node Search(const Cuts<Real>& cuts, uint32_t column, size_t low, size_t high) {
    const size_t middle = (low + high) / 2, pair = free_ -= 2;
    const auto fill = [&](size_t slot, size_t from, size_t to) {
      if (from == to) return Place(slot, from % 2 ? cuts.odd() : cuts.even());
      nodes_[slot] = Search(cuts, column, from, to);
    };
    fill(pair, low, middle);
    fill(pair + 1, middle + 1, high);
    return {cuts.cuts()[middle], Link(pair) << column_bits_ | column};
  }

  // A shared subtree costs a copy of its first node only.
  void Place(size_t slot, NodeRef node) {
    nodes_[slot] = IsLeaf(node) ? Node{Key<Real>(leaves_.TokenOf(forest_, node)),
                                       Link(Link(slot) << column_bits_)}
                                : heads_[node];
  }

  const Forest& forest_;
  const LeafTable<Real>& leaves_;
  int column_bits_;
  std::vector<Node> nodes_, heads_;
  size_t free_;  // Slots are handed out backwards, which puts parents before their children.
};

size_t ColumnSlot(const Split& split) { return 2 * size_t{split.feature} + PrefersHighNan(split); }

WalkTree Describe(const Subtree& size) {
  // Setting rows aside costs about as much as three steps.
  const auto typical = static_cast<uint32_t>(size.mean_depth);
  return {size, size.depth <= typical + 3 ? size.depth : typical};
}

}  // namespace

template <class Real>
WalkPlan<Real>::WalkPlan(const Forest& forest, const LeafTable<Real>& leaves) {
  std::vector<uint32_t> column_of(2 * CountFeatures(forest));
  std::vector<Subtree> subtrees(forest.splits.size());
  const auto subtree = [&](NodeRef node) { return IsLeaf(node) ? Subtree{} : subtrees[node]; };
  Cuts<Real> cuts;
  size_t count = forest.roots.size();
  for (size_t i = 0; i < forest.splits.size(); ++i) {
    const Split& split = forest.splits[i];
    cuts.Assign(forest, split, PrefersHighNan(split));
    count += 2 * cuts.cuts().size();
    column_of[ColumnSlot(split)] = 1;
    subtrees[i] = Subtree::Join(subtree(split.if_true), subtree(split.if_false),
                                std::bit_width(cuts.cuts().size()));
  }
  Require(count <= UINT32_MAX, "the forest has too many comparisons");
  for (const NodeRef root : forest.roots) trees.push_back(Describe(subtree(root)));

  // Adjacent features stay adjacent, which FillTile converts fastest.
  columns.push_back({0, kLowestKey<Real>});
  for (const bool high_nan : {false, true}) {
    for (size_t slot = high_nan; slot < column_of.size(); slot += 2) {
      if (!column_of[slot]) continue;
      column_of[slot] = columns.size();
      columns.push_back({uint32_t(slot / 2), high_nan ? kHighestKey<Real> : kLowestKey<Real>});
    }
  }
  column_bits = static_cast<int>(std::bit_width(columns.size() - 1));

  const auto write = [&]<class Link>(Link) {
    NodeWriter<Real, Link> writer(forest, leaves, column_bits, count);
    for (const Split& split : forest.splits) {
      cuts.Assign(forest, split, PrefersHighNan(split));
      writer.AddSplit(cuts, column_of[ColumnSlot(split)]);
    }
    return std::move(writer).AddRoots();
  };
  if (std::bit_width(count) + column_bits <= 8 * sizeof(Token<Real>)) {
    nodes.template emplace<0>(write(Token<Real>{}));
  } else {
    nodes.template emplace<1>(write(uint64_t{}));
  }
}

template struct WalkPlan<float>;
template struct WalkPlan<double>;

}  // namespace ortboost::trees
