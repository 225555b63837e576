// The walk follows each row's own path, with many paths in flight so that their loads overlap. Its
// cost follows the depth, which suits deep trees and few rows.
#pragma once

#include <variant>

#include "trees/leaf_table.h"
#include "trees/subtree.h"

namespace ortboost::trees {

// A step goes to node `link >> column_bits`, or to the next one if the key in the column named by
// the low bits is above `cut`. A leaf links to itself and reads column 0, whose key is the lowest,
// so it stays put, and `cut` is free to hold its token.
template <class Real, class Link>
struct WalkNode {
  Key<Real> cut;
  Link link;
};

struct WalkTree {
  Subtree size;
  uint32_t lockstep_depth;  // Steps that all rows take, before finished ones are set aside.
};

template <class Real>
struct WalkPlan {
  WalkPlan(const Forest& forest, const LeafTable<Real>& leaves);

  // Node t is the root of tree t. Links are 32 bits wherever they fit.
  std::variant<std::vector<WalkNode<Real, Token<Real>>>, std::vector<WalkNode<Real, uint64_t>>>
      nodes;
  int column_bits = 0;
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

inline constexpr size_t kMaxWalkRows = 2048;

template <class Real>
void Walk(const WalkPlan<Real>& plan, const LeafTable<Real>& leaves, const WalkTask& task,
          const Matrix& input, Totals<Real> totals);

}  // namespace ortboost::trees
