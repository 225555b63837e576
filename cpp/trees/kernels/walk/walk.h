// The walk follows each row's own path through each tree, with many paths in flight so that their
// loads overlap. Its cost follows the depth that the rows reach, which suits deep trees.
// docs/internals/kernels.md takes an example through it.
#pragma once

#include <variant>

#include "trees/kernels/common/leaf_table.h"
#include "trees/kernels/common/tile.h"
#include "trees/kernels/common/tree_shape.h"

namespace ortboost::trees {

inline constexpr size_t kMaxWalkRows = 2048;
// Fewer rows than this are turned into keys one value at a time, since vectors take a whole group.
inline constexpr size_t kFewestTileRows = 3;

// A step moves `jump` nodes forward, and one more if the row's key is above `cut`, so the two
// children of a node are adjacent. With unsigned keys, that is a comparison and an addition with
// carry. A leaf has no jump and reads column 0, whose key is always 0. A step therefore leaves a
// path at its leaf, whatever `cut` is, and `cut` holds the leaf's token.
template <class Real, class Index>
struct WalkNode {
  UnsignedKey<Real> cut;
  Index place;  // Where the column starts in a group of a tile: its number times kGroupRows.
  Index jump;
};

struct WalkTree {
  uint32_t root, nodes;  // The tree's own nodes follow its root.
  TreeShape shape;
  // The steps that all paths take together, before anyone looks whether they have ended.
  uint32_t blind_steps;
};

template <class Real>
struct WalkPlan {
  using NarrowNode = WalkNode<Real, uint16_t>;
  using WideNode = WalkNode<Real, uint32_t>;

  WalkPlan(const Forest& forest, const LeafTable& leaves);

  // The rows whose keys stay in the second-level cache while every tree passes over them. The more
  // there are, the less often a large forest comes from memory.
  size_t tile_rows;
  // The rest of that cache holds the nodes of the trees that are walked now, and of the next ones.
  size_t share_bytes;
  std::variant<std::vector<NarrowNode>, std::vector<WideNode>> nodes;
  std::vector<Column<Real>> columns;
  std::vector<WalkTree> trees;
  size_t cut_count = 0;  // Of all splits, each counted once.
};

enum class WalkOrder {
  kByRow,   // One row goes through many trees at once.
  kByTree,  // Many rows go through one tree at once.
  // The two above first turn the rows into keys. This reads each value from the input when a path
  // needs it, which is faster if most values are never read.
  kInPlace,
};

template <class Real>
void Walk(const WalkPlan<Real>& plan, const LeafTable& leaves, TreeRange trees, WalkOrder order,
          const Matrix& input, const Totals& totals, const Team& team);

}  // namespace ortboost::trees
