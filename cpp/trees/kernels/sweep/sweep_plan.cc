#include <algorithm>

#include "trees/kernels/sweep/sweep.h"

namespace ortboost::trees {
namespace {

// A split of a complete tree costs half as much as one of a lopsided tree, but padding also makes
// more leaves to look up.
TreeForm FormOf(const UnfoldedTree& tree) {
  if (tree.IsSymmetric()) return TreeForm::kSymmetric;
  const auto [levels, leaves] = std::pair(tree.root().levels, tree.root().leaves);
  const bool pads = levels <= kMaxCompleteLevels && 2 * (1U << levels) <= 3 * leaves + 8;
  return pads ? TreeForm::kComplete : TreeForm::kLopsided;
}

// The fewest splits that must start a step, so that every other split is the child of one of them.
// From the leaves upwards, a split starts a step only if it has a child that does not.
std::vector<bool> ChooseStarts(const UnfoldedTree& tree) {
  std::vector<bool> starts(tree.nodes().size());
  const auto needs_parent = [&](size_t i) { return tree.nodes()[i].IsSplit() && !starts[i]; };
  for (size_t i = starts.size(); i-- > 0;) {
    const UnfoldedTree::Node& node = tree.nodes()[i];
    starts[i] =
        node.IsSplit() && (i == 0 || needs_parent(node.left) || needs_parent(node.left + 1));
  }
  return starts;
}

void AddSteps(const UnfoldedTree& tree, std::vector<SweepStep>& steps) {
  const auto scaled = [](size_t leaf) { return static_cast<uint16_t>(leaf * kIndexScale); };
  const auto test = [](const UnfoldedTree::Node& node) {
    return uint32_t(node.test * kIndexScale);
  };
  const auto middle = [&](const UnfoldedTree::Node& node) {
    return scaled(node.IsSplit() ? tree.Right(node).first_leaf : kSpareLeaf);
  };
  const std::vector<bool> starts = ChooseStarts(tree);
  for (size_t i = 0; i < starts.size(); ++i) {
    if (!starts[i]) continue;
    const UnfoldedTree::Node& node = tree.nodes()[i];
    const UnfoldedTree::Node &left = tree.Left(node), &right = tree.Right(node);
    steps.push_back({test(node), test(left), test(right), scaled(node.first_leaf),
                     scaled(node.first_leaf + node.leaves), middle(node), middle(left),
                     middle(right)});
  }
}

// Lists the test at `place`, then those on its left side, and then those on its right.
void AddTestsInPreorder(const UnfoldedTree::Padded& tree, size_t place, uint32_t failed_test,
                        std::vector<uint32_t>& tests) {
  if (place >= tree.splits.size()) return;
  tests.push_back((tree.splits[place] ? tree.splits[place]->test : failed_test) * kIndexScale);
  AddTestsInPreorder(tree, 2 * place + 1, failed_test, tests);
  AddTestsInPreorder(tree, 2 * place + 2, failed_test, tests);
}

void AddChunks(std::span<const Token> weights, std::vector<WeightChunk>& chunks) {
  for (size_t leaf = 0; leaf < weights.size(); ++leaf) {
    if (leaf % 16 == 0) chunks.emplace_back();
    const Token change = weights[leaf] ^ (leaf < 16 ? 0 : weights[leaf - 16]);
    for (size_t byte = 0; byte < 4; ++byte) {
      chunks.back().planes[byte][leaf % 16] = static_cast<uint8_t>(change >> (8 * byte));
    }
  }
}

void AddTree(const Forest& forest, size_t index, const UnfoldedTree& tree, uint32_t failed_test,
             SweptTrees& swept) {
  const TreeForm form = FormOf(tree);
  std::vector<NodeRef> leaves = tree.Leaves();
  if (form == TreeForm::kLopsided) {
    AddSteps(tree, swept.steps.items);
  } else if (form == TreeForm::kSymmetric) {
    for (size_t level = 0; level < tree.root().levels; ++level) {
      swept.tests.items.push_back(tree.nodes()[(size_t{1} << level) - 1].test * kIndexScale);
    }
  } else {
    const UnfoldedTree::Padded padded = tree.Pad(tree.root().levels);
    AddTestsInPreorder(padded, 0, failed_test, swept.tests.items);
    leaves = padded.leaves;
  }
  swept.steps.Close();
  swept.tests.Close();
  swept.leaves.Append(forest, index, leaves);
  swept.trees.push_back({form, uint32_t(leaves.size()), uint32_t(swept.chunks.size())});
  if (swept.leaves.table().HasFloatWeights() && leaves.size() <= kMaxShuffledLeaves) {
    AddChunks(swept.leaves.TokensOf(swept.trees.size() - 1), swept.chunks);
  }
}

}  // namespace

template <class Real>
SweepPlan<Real> SweepPlan<Real>::From(const Forest& forest, const LeafTable& leaves,
                                      TreeRange trees) {
  BinPlanner<Real> planner(forest, std::span(forest.roots).subspan(trees.first, trees.size()));
  const auto test_of = [&](const Split& split) { return planner.TestOf(split); };
  const uint32_t failed_test = planner.FailedTest();
  SweptTrees swept{{}, {}, {}, NumberedLeaves(leaves), {}};
  for (const size_t tree : swept.leaves.BestOrder(trees)) {
    AddTree(forest, tree, UnfoldedTree(forest, forest.roots[tree], test_of), failed_test, swept);
  }
  swept.leaves.PadForVectors();
  return {std::move(planner).Finish(), std::move(swept)};
}

template struct SweepPlan<float>;
template struct SweepPlan<double>;

}  // namespace ortboost::trees
