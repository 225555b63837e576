// Collects a trainer's trees, with the covers and leaf numbers that explanations need. It writes
// children before their parents, so the forest needs no Arrange, which would double the time.
#pragma once

#include <cmath>
#include <optional>

#include "core/error.h"
#include "trees/model/forest.h"
#include "trees/trainers/routing.h"

namespace ortboost::trees {

class ForestBuilder {
 public:
  // A split without its children. Rows for which it is true take the trainer's `true_side`.
  struct Test {
    Split split;
    Side true_side;
    uint32_t player;
  };

  // A subtree that has been added.
  struct Node {
    NodeRef ref;
    uint32_t leaf_number;  // The trainer's, or 0 for a split.
    double cover;          // How much of the training data reached it. NaN if that is unknown.
  };

  ForestBuilder(uint32_t outputs, Precisions precisions);

  void Reserve(size_t splits, size_t leaves, size_t votes);

  static Test Threshold(uint32_t feature, Mode mode, double threshold, Side true_side,
                        Side missing) {
    return {{{threshold}, feature, 0, 0, mode, missing == true_side}, true_side, feature};
  }

  // A plain threshold wherever that is enough, since it is faster.
  template <class Real>
  Test TestFor(uint32_t feature, const Routing<Real>& routing) {
    const std::span<const double> bounds = routing.bounds();
    if (bounds.size() <= 1) {
      const double threshold = bounds.empty() ? HUGE_VAL : bounds[0];
      return Threshold(feature, Mode::kLeq, threshold, routing.lowest(), routing.missing());
    }
    Test test = Threshold(feature, Mode::kRanges, 0, Opposite(routing.lowest()), routing.missing());
    test.split.set = forest_.AddSet(bounds);
    return test;
  }

  // The leaf votes for `first_output` and those that follow it.
  Node AddLeaf(uint32_t number, double cover, uint32_t first_output,
               std::span<const double> weights) {
    for (const double weight : weights) {
      Vote& vote = forest_.leaves.items.emplace_back();
      vote.output = first_output++;
      vote.weight = weight;
    }
    forest_.leaves.Close();
    return {LeafRef(forest_.leaves.size() - 1), number, cover};
  }

  Node AddSplit(const Test& test, double cover, const Node& left, const Node& right) {
    const Node& if_true = test.true_side == Side::kLeft ? left : right;
    const Node& if_false = test.true_side == Side::kLeft ? right : left;
    Split& split = forest_.splits.emplace_back(test.split);
    split.if_true = if_true.ref;
    split.if_false = if_false.ref;
    forest_.leaf_numbers.splits.emplace_back() = {if_true.leaf_number, if_false.leaf_number};
    forest_.covers.splits.emplace_back() = {Share(if_true.cover, cover),
                                            Share(if_false.cover, cover), test.player};
    return {NodeRef(forest_.splits.size() - 1), 0, cover};
  }

  void AddRoot(const Node& root);

  // Adds what `root` reaches of a tree whose nodes are known by numbers. `tree` has the methods
  // IsLeafAt(node), LeftOf(node), RightOf(node), AddLeaf(node) and AddSplit(node, left, right).
  // Returns the number of splits, and throws if there are more than `most_splits`.
  template <class Tree>
  size_t AddTree(Tree& tree, int32_t root, size_t most_splits) {
    size_t splits = 0;
    for (int32_t node = root;; node = tree.RightOf(path_.back().split)) {
      for (; !tree.IsLeafAt(node); node = tree.LeftOf(node)) {
        Require(++splits <= most_splits, "a tree has a cycle, or a node with two parents");
        path_.push_back({node, std::nullopt});
      }
      Node finished = tree.AddLeaf(node);
      for (; !path_.empty(); path_.pop_back()) {
        const std::optional<Node>& left = path_.back().left;
        if (!left) break;
        finished = tree.AddSplit(path_.back().split, *left, finished);
      }
      if (path_.empty()) {
        AddRoot(finished);
        return splits;
      }
      path_.back().left = finished;
    }
  }

  Forest& forest() { return forest_; }
  // The first players are the columns, each by itself. `combinations` are the players after those.
  Forest Finish(size_t columns, const Lists<uint32_t>& combinations = {});

 private:
  // A split above the node that AddTree is at. A tree may be deeper than the call stack allows.
  struct Ancestor {
    int32_t split;
    std::optional<Node> left;  // Once that is finished.
  };

  static float Share(double part, double whole) { return whole == 0 ? 0 : float(part / whole); }

  Forest forest_;
  std::vector<Ancestor> path_;
};

}  // namespace ortboost::trees
