// The walk follows each row's own path, with many paths in flight so that their loads overlap. Its
// cost follows the depth, which suits deep trees and few rows.
#pragma once

#include <variant>

#include "trees/kernels/common/leaf_table.h"
#include "trees/kernels/common/subtree.h"
#include "trees/kernels/common/tile.h"

namespace ortboost::trees {

inline constexpr size_t kMaxWalkRows = 2048;

// A step moves `jump` nodes on, and one more if the row's key is above `cut`. With unsigned keys
// and a field for each number, that is three loads, a compare and an add with carry. A leaf has no
// jump and reads column 0, whose key is 0, so it stays put, and `cut` is free to hold its token.
template <class Real, class Index>
struct WalkNode {
  UnsignedKey<Real> cut;
  Index place;  // Of the column, in a group of a tile.
  Index jump;
};

struct WalkTree {
  uint32_t root, nodes;  // The tree's own nodes follow its root.
  Subtree size;
  uint32_t blind_steps;  // Taken before anyone looks whether all paths have ended.
};

template <class Real>
struct WalkPlan {
  using NarrowNode = WalkNode<Real, uint16_t>;
  using WideNode = WalkNode<Real, uint32_t>;

  WalkPlan(const Forest& forest, const LeafTable& leaves);

  // The rows whose keys stay in the second-level cache while every tree passes over them. The more
  // there are, the less often a large forest comes from memory.
  size_t tile_rows;
  std::variant<std::vector<NarrowNode>, std::vector<WideNode>> nodes;
  std::vector<Column<Real>> columns;
  std::vector<WalkTree> trees;
};

enum class WalkOrder {
  kByRow,   // One row through many trees at once.
  kByTree,  // Many rows through one tree at once.
};

struct WalkTask {
  size_t first_tree, last_tree;  // A half-open range.
  WalkOrder order;
  // Whether to turn the rows into keys beforehand. It does not pay if most are never read.
  bool converts;
};

template <class Real>
void Walk(const WalkPlan<Real>& plan, const LeafTable& leaves, const WalkTask& task,
          const Matrix& input, const Totals& totals);

}  // namespace ortboost::trees
