#include <unistd.h>

#include <algorithm>
#include <optional>

#include "core/error.h"
#include "trees/kernels/common/column_map.h"
#include "trees/kernels/common/tile.h"
#include "trees/kernels/walk/walk.h"

namespace ortboost::trees {
namespace {

// A split has one cut in the common case, and becomes a binary search over its cuts otherwise.
// Slots are handed out backwards, which puts parents before their children.
template <class Real, class Index>
class NodeWriter {
 public:
  using Node = WalkNode<Real, Index>;

  NodeWriter(const Forest& forest, const LeafTable& leaves, size_t count)
      : forest_(forest), leaves_(leaves), cuts_(forest), nodes_(count), free_(count) {
    pending_.reserve(forest.splits.size());
  }

  // Fills in the trees' roots. Returns nothing if a number is too large for Index.
  std::optional<std::vector<Node>> Write(const ColumnMap<Real>& map, std::span<WalkTree> trees) && {
    for (size_t tree = 0; tree < trees.size() && fits_; ++tree) {
      const size_t end = free_;
      // A root directly before its tree's other nodes needs no long jump.
      while (std::ssize(pending_) <= forest_.roots[tree]) {
        const Split& split = forest_.splits[pending_.size()];
        const CutTest<Real> test = cuts_.ToCuts(split, map.NanKey(split));
        pending_.push_back(Search(test, map.ColumnOf(split), 0, test.cuts.size()));
      }
      trees[tree].root = --free_;
      trees[tree].nodes = end - free_;
      Place(free_, forest_.roots[tree]);
    }
    if (!fits_) return std::nullopt;
    return std::move(nodes_);
  }

 private:
  // A node that has no slot yet.
  struct PendingNode {
    Key<Real> cut;
    uint32_t column, children;
  };

  // The node that tells apart keys above `low` to `high` of the cuts. It recurses on halves of
  // one split's cuts, never on the tree.
  PendingNode Search(const CutTest<Real>& test, uint32_t column, size_t low, size_t high) {
    const size_t middle = (low + high) / 2;
    const auto half = [&](size_t from, size_t to) {
      return from == to ? std::nullopt : std::optional(Search(test, column, from, to));
    };
    const std::optional<PendingNode> below = half(low, middle), above = half(middle + 1, high);
    const auto child = [&](size_t passed) { return passed % 2 ? test.right : test.left; };
    free_ -= 2;
    below ? Place(free_, *below) : Place(free_, child(low));
    above ? Place(free_ + 1, *above) : Place(free_ + 1, child(high));
    return {test.cuts[middle], column, uint32_t(free_)};
  }

  // A shared subtree costs a copy of its first node only.
  void Place(size_t slot, NodeRef node) {
    if (!IsLeaf(node)) return Place(slot, pending_[node]);
    nodes_[slot] = {leaves_.TokenOf(forest_, node), 0, 0};
  }

  void Place(size_t slot, const PendingNode& node) {
    const size_t place = node.column * kGroupRows, jump = node.children - slot;
    fits_ &= std::max(place, jump) <= std::numeric_limits<Index>::max();
    nodes_[slot] = {Unsigned<Real>(node.cut), Index(place), Index(jump)};
  }

  const Forest& forest_;
  const LeafTable& leaves_;
  CutMaker<Real> cuts_;
  std::vector<Node> nodes_;
  std::vector<PendingNode> pending_;
  size_t free_;
  bool fits_ = true;
};

// Half of the second-level cache. Some systems do not tell its size.
size_t TileBytes() {
  static const long kCacheBytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return std::clamp<long>(kCacheBytes / 2, 256 << 10, 1 << 20);
}

WalkTree Describe(const Subtree& size) {
  // The longest of a group's paths is nearly always beyond the mean.
  const auto typical = static_cast<uint32_t>(size.mean_depth);
  return {0, 0, size, size.depth <= typical + 2 ? size.depth : typical};
}

}  // namespace

template <class Real>
WalkPlan<Real>::WalkPlan(const Forest& forest, const LeafTable& leaves) {
  const ColumnMap<Real> map(forest, columns);
  tile_rows = std::bit_floor(
      std::clamp(TileBytes() / (columns.size() * sizeof(Real)), kGroupRows, kMaxWalkRows));
  std::vector<Subtree> subtrees(forest.splits.size());
  const auto subtree = [&](NodeRef node) { return IsLeaf(node) ? Subtree{} : subtrees[node]; };
  CutMaker<Real> cut_maker(forest);
  size_t count = forest.roots.size();
  for (size_t i = 0; i < forest.splits.size(); ++i) {
    const Split& split = forest.splits[i];
    const size_t cuts = cut_maker.ToCuts(split, map.NanKey(split)).cuts.size();
    count += 2 * cuts;
    subtrees[i] =
        Subtree::Join(subtree(split.if_true), subtree(split.if_false), std::bit_width(cuts));
  }
  Require(count <= 4 * kMaxNodes, "the forest has more than ", 2 * kMaxNodes, " comparisons");
  for (const NodeRef root : forest.roots) trees.push_back(Describe(subtree(root)));
  subtrees = std::vector<Subtree>();

  if constexpr (sizeof(NarrowNode) < sizeof(WideNode)) {
    if (auto narrow = NodeWriter<Real, uint16_t>(forest, leaves, count).Write(map, trees)) {
      nodes = *std::move(narrow);
      return;
    }
  }
  auto wide = NodeWriter<Real, uint32_t>(forest, leaves, count).Write(map, trees);
  if (wide) nodes = *std::move(wide);  // The limits on features and comparisons make it fit.
}

template struct WalkPlan<float>;
template struct WalkPlan<double>;

}  // namespace ortboost::trees
