#include "trees/explain/pruner.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/error.h"

namespace ortboost::trees {
namespace {

constexpr uint32_t kNoEdge = UINT32_MAX;

// `for_each(add)` calls add(list, item) for every item. It is called twice.
template <class T, class ForEach>
Lists<T> Gather(size_t list_count, ForEach for_each) {
  Lists<T> lists{{}, std::vector<uint32_t>(list_count + 1)};
  for_each([&](size_t list, const T&) { ++lists.bounds[list + 1]; });
  std::partial_sum(lists.bounds.begin(), lists.bounds.end(), lists.bounds.begin());
  lists.items.resize(lists.bounds.back());
  std::vector<uint32_t> next = lists.bounds;
  for_each([&](size_t list, const T& item) { lists.items[next[list]++] = item; });
  return lists;
}

}  // namespace

bool SharesAreWhole(const Covers::OfSplit& cover) {
  return std::abs(double{cover.true_share} + double{cover.false_share} - 1) < 4e-7;
}

Pruner::Pruner(const Forest& forest)
    : forest_(forest),
      edge_to_split_(forest.splits.size(), kNoEdge),
      is_marked_(2 * forest.splits.size() + forest.roots.size()),
      value_(is_marked_.size()),
      last_branch_(forest.covers.player_columns.size()) {
  const auto edges = Edge(is_marked_.size());
  for (Edge edge = 0; edge < edges; ++edge) {
    const NodeRef end = EndOf(edge);
    Require(IsLeaf(end) || std::exchange(edge_to_split_[end], edge) == kNoEdge,
            "the model has no SHAP values, because its trees share subtrees");
  }
  edges_to_leaf_ = Gather<Edge>(forest.leaves.size(), [&](auto add) {
    for (Edge edge = 0; edge < edges; ++edge) {
      if (IsLeaf(EndOf(edge))) add(LeafIndex(EndOf(edge)), edge);
    }
  });
  votes_for_output_ = Gather<LeafVote>(forest.outputs, [&](auto add) {
    for (uint32_t leaf = 0; leaf < forest.leaves.size(); ++leaf) {
      for (const Vote& vote : forest.leaves[leaf]) {
        if (vote.weight != 0) add(vote.output, LeafVote{leaf, vote.weight});
      }
    }
  });
}

double Pruner::LargestVote(uint32_t output) const {
  double largest = 0;
  for (const LeafVote& vote : votes_for_output_[output]) {
    largest = std::max(largest, std::abs(vote.weight));
  }
  return largest;
}

void Pruner::ForEachTree(uint32_t output, const std::function<void(const PrunedTree&)>& visit) {
  for (const Edge root : MarkPaths(output)) {
    Prune(root);
    visit(tree_);
  }
}

NodeRef Pruner::EndOf(Edge edge) const {
  if (edge / 2 >= forest_.splits.size()) return forest_.roots[edge - 2 * forest_.splits.size()];
  const Split& split = forest_.splits[edge / 2];
  return edge % 2 == 0 ? split.if_true : split.if_false;
}

// Climbs from each vote until it meets a path that is marked. Returns the edges to the roots.
std::vector<Pruner::Edge> Pruner::MarkPaths(uint32_t output) {
  std::vector<Edge> roots;
  for (const LeafVote& vote : votes_for_output_[output]) {
    for (Edge edge : edges_to_leaf_[vote.leaf]) {
      value_[edge] += vote.weight;
      for (; edge != kNoEdge && !is_marked_[edge]; edge = edge_to_split_[edge / 2]) {
        is_marked_[edge] = true;
        if (edge / 2 < forest_.splits.size()) continue;
        roots.push_back(edge);
        break;
      }
    }
  }
  std::ranges::sort(roots);
  return roots;
}

// A tree may be deeper than the call stack allows, so this keeps a stack of its own.
void Pruner::Prune(Edge root) {
  tree_.branches.assign(PrunedTree::kRoot, {});
  tree_.depth = tree_.players = 0;
  tree_.mean = 0;
  pending_.push_back({root, PrunedTree::kNone, 0, 0, 0, 1, false});
  while (!pending_.empty()) {
    const Pending pending = pending_.back();
    pending_.pop_back();
    if (!pending.follows_gate && !is_marked_[pending.edge]) continue;  // This leaves a leaf of 0.
    is_marked_[pending.edge] = false;
    PrunedTree::Child& child = tree_.branches[pending.parent].children[pending.side];
    if (IsLeaf(EndOf(pending.edge))) {
      child.value = std::exchange(value_[pending.edge], 0);
      tree_.mean += pending.reach * child.value;
    } else {
      child.branch = uint32_t(tree_.branches.size());
      AddBranch(pending);
    }
  }
  ShortenPath(0);
}

void Pruner::AddBranch(const Pending& pending) {
  const auto split = uint32_t(EndOf(pending.edge)), index = uint32_t(tree_.branches.size());
  const Covers::OfSplit& cover = forest_.covers.splits[split];
  const bool is_gate = !pending.follows_gate && !SharesAreWhole(cover);
  const double sum = double{cover.true_share} + double{cover.false_share};
  const double true_share = is_gate ? sum : sum == 0 ? 0.5 : cover.true_share / sum;
  const bool first_is_true = true_share <= 0.5;

  ShortenPath(pending.depth);
  path_.push_back(index);
  const uint32_t earlier = std::exchange(last_branch_[cover.player], index);
  const uint32_t players = pending.players + (earlier == PrunedTree::kNone ? 1 : 0);
  tree_.depth = std::max(tree_.depth, path_.size());
  tree_.players = std::max(tree_.players, size_t{players});

  tree_.branches.push_back({split, is_gate, first_is_true, {}, earlier});
  for (const uint32_t side : {1, 0}) {
    const bool is_true = first_is_true == (side == 0);
    const double share = is_true ? true_share : 1 - true_share;
    tree_.branches.back().children[side].share = share;
    if (is_gate && !is_true) continue;
    const Edge edge = is_gate ? pending.edge : 2 * split + (is_true ? 0 : 1);
    pending_.push_back(
        {edge, index, side, pending.depth + 1, players, pending.reach * share, is_gate});
  }
}

void Pruner::ShortenPath(size_t depth) {
  for (; path_.size() > depth; path_.pop_back()) {
    const PrunedTree::Branch& branch = tree_.branches[path_.back()];
    last_branch_[forest_.covers.splits[branch.split].player] = branch.earlier;
  }
}

}  // namespace ortboost::trees
