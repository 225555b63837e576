// A small tree as the sweep and the scan see it: with its shared parts copied, its children in the
// order of their keys, and its leaves numbered from left to right.
#pragma once

#include <functional>

#include "trees/model/forest.h"

namespace ortboost::trees {

// How the sweep and the scan go through a tree.
enum class TreeForm : uint8_t {
  kSymmetric,  // All splits of a level have the same test, as CatBoost trains them.
  kComplete,   // Padded until all leaves are on the last level. This suits XGBoost's trees.
  kLopsided,   // Any other tree, taken split by split. This suits LightGBM's.
};

// A split in a kernel's terms. Equal tests have equal numbers. A row that passes goes right.
struct NumberedTest {
  uint32_t test;
  NodeRef left, right;
};

class UnfoldedTree {
 public:
  struct Node {
    NodeRef ref;
    uint32_t test = 0;
    uint32_t left = 0;  // The index of the left child, which the right one follows.
    uint32_t first_leaf = 0, leaves = 1;
    uint32_t levels = 0;  // Of splits, from this node down.

    bool IsSplit() const { return !IsLeaf(ref); }
  };

  UnfoldedTree(const Forest& forest, NodeRef root,
               const std::function<NumberedTest(const Split&)>& number);

  // Level by level, and from left to right.
  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& root() const { return nodes_[0]; }
  const Node& Left(const Node& split) const { return nodes_[split.left]; }
  const Node& Right(const Node& split) const { return nodes_[split.left + 1]; }

  bool IsSymmetric() const;

  // The leaves in the order of their numbers.
  std::vector<NodeRef> Leaves() const;

  // The tree as if it were complete to `levels` levels, which must be at least its own. A leaf
  // above the last level stands in for everything below it.
  struct Padded {
    // The children of place i are at 2i + 1 and 2i + 2. Null where a leaf stands in for a split.
    std::vector<const Node*> splits;
    std::vector<NodeRef> leaves;
  };
  Padded Pad(size_t levels) const;

 private:
  std::vector<Node> nodes_;
};

}  // namespace ortboost::trees
