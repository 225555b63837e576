#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/platform.h"
#include "trees/kernels/common/column_map.h"
#include "trees/kernels/walk/walk.h"

namespace ortboost::trees {
namespace {

// Whether a child is a leaf is hard to predict. So tables of splits have a first entry that stands
// for every leaf, and this gives a node's entry with no branch.
size_t Slot(NodeRef node) { return std::max(node + 1, 0); }

// Decides where each split's nodes go. A split owns two nodes for each of its cuts. With one cut,
// those are its two children. With several, they are a binary search over the cuts.
template <class Real>
class Layout {
 public:
  // Fills in the plan's trees and its count of cuts.
  Layout(const Forest& forest, const ColumnMap<Real>& map, WalkPlan<Real>& plan)
      : forest_(forest), ends_(LargeVector<uint32_t>(forest.splits.size())) {
    Measure(map, plan);
    node_count_ = forest.roots.size() + 2 * plan.cut_count;
    if (SharesNoSplit()) {
      PlaceLargerChildFirst(plan.trees);
    } else {
      PlaceInReverse(plan.trees);
    }
  }

  size_t node_count() const { return node_count_; }
  // Where the split's own nodes end.
  size_t EndOf(size_t split) const { return ends_[split]; }

 private:
  // Leaves the number of each split's own nodes in `ends_`.
  void Measure(const ColumnMap<Real>& map, WalkPlan<Real>& plan) {
    std::vector<TreeShape> shapes;
    ReserveLarge(shapes, forest_.splits.size() + 1);
    shapes.emplace_back();
    const auto shape_of = [&](NodeRef node) -> const TreeShape& { return shapes[Slot(node)]; };
    CutMaker<Real> cut_maker(forest_);
    for (size_t i = 0; i < forest_.splits.size(); ++i) {
      const Split& split = forest_.splits[i];
      const Key<Real> nan_key = map.columns()[map.ColumnOf(split)].nan_key;
      const size_t cuts = cut_maker.ToCuts(split, nan_key).cuts.size();
      plan.cut_count += cuts;
      ends_[i] = 2 * cuts;
      shapes.push_back(TreeShape::Join(cuts, shape_of(split.if_true), shape_of(split.if_false)));
    }
    Require(forest_.roots.size() + 2 * plan.cut_count <= 4 * kMaxNodes, "the forest has more than ",
            2 * kMaxNodes, " comparisons");
    for (const NodeRef root : forest_.roots) {
      const TreeShape& shape = shape_of(root);
      const auto typical = static_cast<uint32_t>(shape.TypicalDepth());
      // Two more steps for all paths cost less than finding those that need them.
      plan.trees.push_back({0, 0, shape, shape.depth <= typical + 2 ? shape.depth : typical});
    }
  }

  // Whether every split has exactly one parent, or else is the root of one tree.
  bool SharesNoSplit() const {
    std::vector<uint8_t> is_reached(forest_.splits.size() + 1);
    size_t references = 0;
    const auto reach = [&](NodeRef node) {
      is_reached[Slot(node)] = 1;
      references += IsLeaf(node) ? 0 : 1;
    };
    std::ranges::for_each(forest_.roots, reach);
    for (const Split& split : forest_.splits) {
      reach(split.if_true);
      reach(split.if_false);
    }
    return references == forest_.splits.size() &&
           std::find(is_reached.begin() + 1, is_reached.end(), 0) == is_reached.end();
  }

  // Gives each subtree one stretch of nodes: those of its first split, then its larger side, then
  // its smaller side. Most rows take the larger side, and so stay in the same cache line. The walk
  // also counts on this to run down a long chain.
  void PlaceLargerChildFirst(std::span<WalkTree> trees) {
    // The size of each subtree, by Slot. When the subtree is placed, this becomes where it ends.
    std::vector<uint32_t> stretches = LargeVector<uint32_t>(ends_.size() + 1);
    for (size_t i = 0; i < ends_.size(); ++i) {
      const Split& split = forest_.splits[i];
      stretches[i + 1] =
          ends_[i] + stretches[Slot(split.if_true)] + stretches[Slot(split.if_false)];
    }
    uint32_t next = 0;
    for (size_t i = 0; i < trees.size(); ++i) {
      uint32_t& stretch = stretches[Slot(forest_.roots[i])];
      trees[i].root = next;
      trees[i].nodes = 1 + stretch;
      stretch = next += trees[i].nodes;
      stretches[0] = 0;
    }
    for (size_t i = ends_.size(); i-- > 0;) {
      uint32_t& a = stretches[Slot(forest_.splits[i].if_true)];
      uint32_t& b = stretches[Slot(forest_.splits[i].if_false)];
      const uint32_t end = stretches[i + 1], size_a = a, size_b = b;
      ends_[i] = end - size_a - size_b;
      a = end - (size_a >= size_b ? size_b : 0);
      b = end - (size_a >= size_b ? 0 : size_a);
      stretches[0] = 0;
    }
  }

  // A jump cannot go backwards, so a shared split must follow all of its parents. The forest lists
  // children first, so the reverse of its order does that.
  void PlaceInReverse(std::span<WalkTree> trees) {
    size_t free = node_count_, split = 0;
    for (size_t i = 0; i < trees.size(); ++i) {
      const size_t end = free;
      for (; split < Slot(forest_.roots[i]); ++split) free -= std::exchange(ends_[split], free);
      trees[i].root = --free;
      trees[i].nodes = end - free;
    }
  }

  const Forest& forest_;
  std::vector<uint32_t> ends_;
  size_t node_count_;
};

template <class Real, class Index>
class NodeWriter {
 public:
  using Node = WalkNode<Real, Index>;

  NodeWriter(const Forest& forest, const LeafTable& leaves, const Layout<Real>& layout)
      : forest_(forest),
        layout_(layout),
        nodes_(LargeVector<Node>(layout.node_count())),
        tokens_(forest.leaves.size() + 1) {
    ReserveLarge(first_tests_, forest.splits.size() + 1);
    first_tests_.push_back({kLowestKey<Real>, 0, 0});
    // Equal leaves are shared, so the trees ask for them in no order. This table is far smaller
    // than the forest's own, and so misses the cache less often.
    for (size_t i = 1; i < tokens_.size(); ++i) tokens_[i] = leaves.TokenOf(forest, LeafRef(i - 1));
  }

  // Returns nothing if a number is too large for Index.
  std::optional<std::vector<Node>> Write(const ColumnMap<Real>& map,
                                         std::span<const WalkTree> trees) && {
    CutMaker<Real> cuts(forest_);
    for (size_t tree = 0, next = 0; tree < trees.size() && fits_; ++tree) {
      for (; next < Slot(forest_.roots[tree]); ++next) {
        const Split& split = forest_.splits[next];
        const uint32_t column = map.ColumnOf(split);
        const CutTest<Real> test = cuts.ToCuts(split, map.columns()[column].nan_key);
        free_ = layout_.EndOf(next);
        first_tests_.push_back(test.cuts.size() == 1 ? WriteOneCut(test, column)
                                                     : WriteSearch(test, column, test.cuts));
      }
      Place(trees[tree].root, forest_.roots[tree]);
    }
    if (!fits_) return std::nullopt;
    return std::move(nodes_);
  }

 private:
  // A node whose children have been written. Each of its parents places a copy of it, so that is
  // all that a shared subtree costs.
  struct Test {
    Key<Real> cut;
    uint32_t column, children;
  };

  Test WriteOneCut(const CutTest<Real>& test, uint32_t column) {
    Place(free_ - 2, test.left);
    Place(free_ - 1, test.right);
    return {test.cuts[0], column, uint32_t(free_ - 2)};
  }

  // Writes a binary search over `cuts`, which are a part of the test's. It recurses on halves of
  // one split's cuts, never on the tree.
  Test WriteSearch(const CutTest<Real>& test, uint32_t column, std::span<const Key<Real>> cuts) {
    const size_t middle = cuts.size() / 2;
    const std::array sides = {cuts.first(middle), cuts.subspan(middle + 1)};
    std::array<Test, 2> searches{};
    for (size_t side = 0; side < 2; ++side) {
      if (!sides[side].empty()) searches[side] = WriteSearch(test, column, sides[side]);
    }
    free_ -= 2;
    for (size_t side = 0; side < 2; ++side) {
      const size_t cuts_passed = sides[side].data() - test.cuts.data();
      if (sides[side].empty()) {
        Place(free_ + side, cuts_passed % 2 == 1 ? test.right : test.left);
      } else {
        Place(free_ + side, searches[side]);
      }
    }
    return {cuts[middle], column, uint32_t(free_)};
  }

  // A leaf's test gives a node of zeros, and a split's token is 0.
  void Place(size_t index, NodeRef node) {
    Place(index, first_tests_[Slot(node)]);
    nodes_[index].cut |= tokens_[Slot(~node)];
  }

  void Place(size_t index, const Test& test) {
    const size_t place = test.column * kGroupRows,
                 jump = std::max<size_t>(test.children, index) - index;
    fits_ &= std::max(place, jump) <= std::numeric_limits<Index>::max();
    nodes_[index] = {Unsigned<Real>(test.cut), Index(place), Index(jump)};
  }

  const Forest& forest_;
  const Layout<Real>& layout_;
  std::vector<Node> nodes_;
  std::vector<Token> tokens_;      // By the Slot of a leaf's index.
  std::vector<Test> first_tests_;  // By Slot, of each split that has been written.
  size_t free_ = 0;                // The current split's nodes are handed out backwards from here.
  bool fits_ = true;
};

}  // namespace

template <class Real>
WalkPlan<Real>::WalkPlan(const Forest& forest, const LeafTable& leaves) {
  const ColumnMap<Real> map(forest);
  columns = map.columns();
  const size_t tile_bytes = std::clamp<size_t>(SecondLevelCacheBytes() / 2, 256 << 10, 1 << 20);
  share_bytes = tile_bytes / 2;
  tile_rows = std::bit_floor(
      std::clamp(tile_bytes / (columns.size() * sizeof(Real)), kGroupRows, kMaxWalkRows));

  const Layout<Real> layout(forest, map, *this);
  if constexpr (sizeof(NarrowNode) < sizeof(WideNode)) {
    if (auto narrow = NodeWriter<Real, uint16_t>(forest, leaves, layout).Write(map, trees)) {
      nodes = *std::move(narrow);
      return;
    }
  }
  auto wide = NodeWriter<Real, uint32_t>(forest, leaves, layout).Write(map, trees);
  if (wide) nodes = *std::move(wide);  // The limits on features and comparisons make it fit.
}

template struct WalkPlan<float>;
template struct WalkPlan<double>;

}  // namespace ortboost::trees
