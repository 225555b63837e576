// Trees that come as an array for each field of their nodes, as scikit-learn keeps them.
#pragma once

#include "trees/model/forest.h"

namespace ortboost::trees {

// The categories 0 to 255, as bits.
inline constexpr size_t kWordsPerCategorySet = 8;

// Node 0 is the root. A row goes left if its feature is not above the threshold.
struct NodeArrays {
  std::span<const int64_t> left, right;  // A leaf's are negative.
  std::span<const int64_t> features;
  std::span<const double> thresholds;
  std::span<const bool> missing_goes_left;
  std::span<const double> covers;  // The weight of the training rows that reached each node.

  // Each node has a row of weights, which a leaf adds to these outputs.
  std::span<const int64_t> outputs;
  std::span<const double> weights;

  // Empty, or for each node the set whose members go left. A negative one means a threshold.
  std::span<const int64_t> set_indices;
  std::span<const uint32_t> sets;
};

// Collects trees into a forest that sums in float64. Each feature is a player of its own, and each
// leaf's number is that of its node.
class TreeCollector {
 public:
  TreeCollector(uint32_t features, std::vector<double> start_values, Precision input);

  void Add(const NodeArrays& tree);
  // Leaves the collector without trees.
  Forest Finish();

 private:
  NodeRef AddLeaf(const NodeArrays& tree, size_t node);
  void AddSplit(const NodeArrays& tree, size_t node, std::span<const NodeRef> references);

  Forest forest_;
};

}  // namespace ortboost::trees
