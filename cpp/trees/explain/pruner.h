// The SHAP kernels take trees that have one output. This cuts a forest's trees down to the paths
// that end in a vote for one output, and finds what each path says about its players.
#pragma once

#include <array>
#include <functional>

#include "trees/model/forest.h"

namespace ortboost::trees {

struct PrunedTree {
  static constexpr uint32_t kNone = 0, kRoot = 1;

  struct Child {
    uint32_t branch;  // kNone for a leaf.
    double share;     // Those of two children sum to 1.
    double value;     // Of a leaf.
  };

  struct Branch {
    uint32_t split;
    // Where a split's shares do not sum to 1, as when no training row reached it, trainers let the
    // rest count as 0. A gate above the split does that: it has the split's player and a test that
    // is always true, and its other child is a leaf of 0 with the missing share.
    bool is_gate;
    bool first_is_true;
    std::array<Child, 2> children;  // The one with the smaller share comes first.
    uint32_t earlier;               // The nearest branch above that has the same player, or kNone.
  };

  std::vector<Branch> branches;  // In the order of SoftTree's nodes.
  size_t depth, players;         // The most branches, and different players, on any path.
  double mean;                   // Of the leaves, by their shares.
};

// Whether a split's shares sum to 1, but for their rounding.
bool SharesAreWhole(const Covers::OfSplit& cover);

class Pruner {
 public:
  // The forest must have covers, and outlive this. Throws if a split has several parents.
  explicit Pruner(const Forest& forest);

  // The largest magnitude of a vote for this output.
  double LargestVote(uint32_t output) const;

  // Calls `visit` with each tree that votes for the output. The time follows the size of those
  // pruned trees, and not that of the forest.
  void ForEachTree(uint32_t output, const std::function<void(const PrunedTree&)>& visit);

 private:
  // Split s has the edges 2s to its true child and 2s + 1 to its false one. The edges that lead to
  // the roots follow those of all splits.
  using Edge = uint32_t;
  struct LeafVote {
    uint32_t leaf;
    double weight;
  };
  // An edge that is yet to be followed.
  struct Pending {
    Edge edge;
    uint32_t parent, side;
    uint32_t depth, players;  // Of the path so far.
    double reach;
    bool follows_gate;
  };

  NodeRef EndOf(Edge edge) const;
  std::vector<Edge> MarkPaths(uint32_t output);
  void Prune(Edge root);
  void AddBranch(const Pending& pending);
  void ShortenPath(size_t depth);

  const Forest& forest_;
  std::vector<Edge> edge_to_split_;
  Lists<Edge> edges_to_leaf_;
  Lists<LeafVote> votes_for_output_;

  // These are clear between calls.
  std::vector<bool> is_marked_;        // By edge: a vote lies beyond it.
  std::vector<double> value_;          // By edge, if it leads to a leaf.
  std::vector<uint32_t> last_branch_;  // By player, on the path.
  std::vector<uint32_t> path_;
  std::vector<Pending> pending_;
  PrunedTree tree_{};
};

}  // namespace ortboost::trees
