// Collects a trainer's trees, with the covers and leaf numbers that explanations need.
#pragma once

#include <cmath>

#include "trees/model/forest.h"
#include "trees/trainers/routing.h"

namespace ortboost::trees {

class ForestBuilder {
 public:
  // A split without its children. Its true side is the trainer's `true_side`.
  struct Test {
    Split split;
    Side true_side;
    uint32_t player;
  };

  struct Node {
    NodeRef ref;
    double cover;          // How much of the training data reached it. NaN if that is unknown.
    uint32_t leaf_number;  // The trainer's, or 0 for a split.
  };

  ForestBuilder(uint32_t outputs, Precisions precisions);

  // The references that the next split and the next leaf will get.
  NodeRef next_split() const { return NodeRef(forest_.splits.size()); }
  size_t next_leaf() const { return forest_.leaves.size(); }
  void Reserve(size_t splits, size_t leaves, size_t votes);

  // The leaf votes for `first_output` and those that follow it.
  NodeRef AddLeaf(uint32_t first_output, std::span<const double> weights);

  static Test Threshold(uint32_t feature, Mode mode, double threshold, Side true_side,
                        Side missing) {
    return {{{threshold}, feature, 0, 0, mode, missing == true_side}, true_side, feature};
  }

  // A plain threshold wherever that is enough, since it is faster.
  template <class Real>
  Test TestFor(uint32_t feature, const Routing<Real>& routing) {
    const std::span<const double> bounds = routing.bounds();
    if (bounds.size() <= 1) {
      const double threshold = bounds.empty() ? INFINITY : bounds[0];
      return Threshold(feature, Mode::kLeq, threshold, routing.lowest(), routing.missing());
    }
    Test test = Threshold(feature, Mode::kRanges, 0, Opposite(routing.lowest()), routing.missing());
    test.split.set = forest_.AddSet(bounds);
    return test;
  }

  // The children need not exist yet.
  NodeRef AddSplit(const Test& test, double cover, const Node& left, const Node& right);
  void AddRoot(const Node& root);

  Forest& forest() { return forest_; }
  // The first players are the columns, each by itself. `combinations` are the players after those.
  Forest Finish(size_t columns, const Lists<uint32_t>& combinations = {});

 private:
  Forest forest_;
  bool has_covers_ = true;
};

}  // namespace ortboost::trees
