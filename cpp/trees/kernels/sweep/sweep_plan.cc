#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "trees/kernels/sweep/sweep.h"

namespace ortboost::trees {
namespace {

constexpr uint32_t kWordsPerMask = sizeof(RowMask) / 8;

// A string, because the standard library hashes those.
using MaskList = std::u32string;

// A tree with its shared parts unfolded, breadth first. Children are adjacent.
struct Unfolded {
  struct Node {
    NodeRef ref;
    uint32_t test = 0, left = 0;
    uint32_t leaves = 1, first_leaf = 0, levels = 0;
  };
  std::vector<Node> nodes;
};

template <class Real>
class SweepPlanner {
 public:
  SweepPlanner(const Forest& forest, const LeafTable& leaves, SweepPlan<Real>& plan)
      : forest_(forest), leaves_(leaves), plan_(plan), cuts_(forest) {}

  void Plan(std::span<const NodeRef> roots) {
    ChooseColumns(SplitsUnder(roots));
    for (const NodeRef root : roots) AddTree(Unfold(root));
    plan_.tokens.resize(plan_.tokens.size() + 256);
    ListDerived();
  }

 private:
  std::vector<NodeRef> SplitsUnder(std::span<const NodeRef> roots) const {
    std::vector<NodeRef> splits;
    const auto add = [&](NodeRef node) {
      if (!IsLeaf(node)) splits.push_back(node);
    };
    std::ranges::for_each(roots, add);
    for (size_t done = 0; done < splits.size();) {
      const Split& split = forest_.splits[splits[done++]];
      add(split.if_true);
      add(split.if_false);
    }
    return splits;
  }

  void ChooseColumns(std::span<const NodeRef> splits) {
    std::unordered_map<uint32_t, std::vector<NodeRef>> by_feature;
    for (const NodeRef node : splits) by_feature[forest_.splits[node].feature].push_back(node);
    std::vector<uint32_t> features;
    features.reserve(by_feature.size());
    for (const auto& entry : by_feature) features.push_back(entry.first);
    std::ranges::sort(features);
    for (const uint32_t feature : features) {
      column_of_[feature] = plan_.columns.size();
      AddColumn(by_feature[feature]);
    }
    plan_.cut_count = sorted_cuts_.items.size();
  }

  // LightGBM treats NaN as 0 where it saw none in training. Otherwise NaN goes to the end that most
  // splits prefer, and the others get a derived mask.
  Key<Real> ChooseNanKey(std::span<const NodeRef> splits) {
    const auto suits_zero = [&](NodeRef node) {
      return cuts_.NeedsNoNanCut(forest_.splits[node], 0);
    };
    if (std::ranges::all_of(splits, suits_zero)) return 0;
    const auto prefers_high = [&](NodeRef node) { return PrefersHighNan(forest_.splits[node]); };
    return EndKey<Real>(2 * std::ranges::count_if(splits, prefers_high) > std::ssize(splits));
  }

  void AddColumn(std::span<const NodeRef> splits) {
    const Key<Real> nan_key = ChooseNanKey(splits);
    plan_.columns.push_back({forest_.splits[splits[0]].feature, nan_key});
    std::vector<Key<Real>> keys;
    for (const NodeRef node : splits) {
      const CutTest<Real> test = cuts_.ToCuts(forest_.splits[node], nan_key);
      keys.insert(keys.end(), test.cuts.begin(), test.cuts.end());
    }
    SortUnique(keys);
    sorted_cuts_.Append(keys);
    AddSearch(keys);
  }

  void AddSearch(std::span<const Key<Real>> sorted) {
    constexpr size_t kFanOut = CutSearch::kWideCuts + 1;
    CutSearch search{uint32_t(sorted.size()), 0, 0, uint32_t(plan_.search_keys.size())};
    size_t ranks = 1;
    const uint32_t most_levels = CutSearch::MaxBinaryLevels();
    for (; ranks << most_levels <= sorted.size(); ranks *= kFanOut) ++search.wide_levels;
    for (; ranks <= sorted.size(); ranks *= 2) ++search.binary_levels;
    plan_.searches.push_back(search);

    // A level cuts each of its nodes' ranges of ranks into `fan_out` equal parts.
    size_t nodes = 1;
    const auto add_level = [&](size_t fan_out) {
      ranks /= fan_out;
      nodes *= fan_out;
      for (size_t part = 1; part < nodes; ++part) {
        if (part % fan_out == 0) continue;
        const size_t cut = part * ranks - 1;
        plan_.search_keys.push_back(cut < sorted.size() ? sorted[cut] : kHighestKey<Real>);
      }
    };
    plan_.search_keys.push_back(0);
    for (size_t level = 0; level < search.binary_levels; ++level) add_level(2);
    plan_.search_keys.resize(search.first_key + search.BinarySize());
    for (size_t level = 0; level < search.wide_levels; ++level) add_level(kFanOut);
  }

  // The mask of the rows that are above an odd number of these cuts of a column.
  uint32_t MaskOf(size_t column, std::span<const Key<Real>> cuts) {
    const std::span<const Key<Real>> sorted = sorted_cuts_[column];
    const auto above = [&](size_t i) {
      return char32_t(sorted_cuts_.bounds[column] + PositionOf(sorted, cuts[i]));
    };
    if (cuts.size() == 1) return above(0);
    // The sets of a feature share the mask of each member, which two close cuts enclose.
    MaskList masks;
    for (size_t i = 0; i < cuts.size(); ++i) {
      const bool encloses = i + 1 < cuts.size() && cuts[i + 1] - 2 <= cuts[i];
      masks.push_back(encloses ? Derived({above(i), above(i + 1)}) : above(i));
      i += encloses;
    }
    return masks.size() == 1 ? masks[0] : Derived(masks);
  }

  char32_t Derived(const MaskList& masks) {
    return derived_.try_emplace(masks, plan_.cut_count + derived_.size()).first->second;
  }

  // A member's mask is older than the sets that use it, and no longer.
  void ListDerived() {
    std::vector<std::pair<MaskList, uint32_t>> entries(derived_.begin(), derived_.end());
    std::ranges::sort(entries, {},
                      [](const auto& e) { return std::pair(e.first.size(), e.second); });
    for (const auto& [masks, index] : entries) {
      plan_.derived.items.push_back(index);
      plan_.derived.items.insert(plan_.derived.items.end(), masks.begin(), masks.end());
      plan_.derived.Close();
    }
  }

  Unfolded Unfold(NodeRef root) {
    std::vector<Unfolded::Node> nodes = {{root}};
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (IsLeaf(nodes[i].ref)) continue;
      const Split& split = forest_.splits[nodes[i].ref];
      const size_t column = column_of_[split.feature];
      const CutTest<Real> test = cuts_.ToCuts(split, plan_.columns[column].nan_key);
      nodes[i].test = MaskOf(column, test.cuts) * kWordsPerMask;
      nodes[i].left = nodes.size();
      nodes.insert(nodes.end(), {{test.left}, {test.right}});
    }
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (!node->left) continue;
      node->leaves = nodes[node->left].leaves + nodes[node->left + 1].leaves;
      node->levels = 1 + std::max(nodes[node->left].levels, nodes[node->left + 1].levels);
    }
    for (const Unfolded::Node& node : nodes) {
      if (!node.left) continue;
      nodes[node.left].first_leaf = node.first_leaf;
      nodes[node.left + 1].first_leaf = node.first_leaf + nodes[node.left].leaves;
    }
    return {std::move(nodes)};
  }

  // Breadth first, level l of a complete tree starts at node 2^l - 1.
  static bool IsSymmetric(const Unfolded& tree) {
    const size_t leaves = tree.nodes[0].leaves;
    if (!std::has_single_bit(leaves)) return false;
    for (size_t i = 0; i + 1 < leaves; ++i) {
      const Unfolded::Node& node = tree.nodes[i];
      if (!node.left || node.test != tree.nodes[std::bit_floor(i + 1) - 1].test) return false;
    }
    return true;
  }

  // Returns the leaves.
  std::vector<NodeRef> AddSteps(const Unfolded& tree) {
    const auto slot = [](size_t leaf) { return static_cast<uint16_t>(leaf * kWordsPerMask); };
    const auto mid = [&](const Unfolded::Node& node) {
      return slot(node.left ? tree.nodes[node.left + 1].first_leaf : kSpareSlot);
    };
    std::vector<NodeRef> leaves(tree.nodes[0].leaves);
    std::vector<bool> is_child_in_step(tree.nodes.size());
    for (size_t i = 0; i < tree.nodes.size(); ++i) {
      const Unfolded::Node& node = tree.nodes[i];
      if (!node.left) leaves[node.first_leaf] = node.ref;
      if (!node.left || is_child_in_step[i]) continue;
      is_child_in_step[node.left] = is_child_in_step[node.left + 1] = true;
      const Unfolded::Node &left = tree.nodes[node.left], &right = tree.nodes[node.left + 1];
      plan_.steps.items.push_back({node.test, left.test, right.test, slot(node.first_leaf),
                                   slot(node.first_leaf + node.leaves), mid(node), mid(left),
                                   mid(right)});
    }
    return leaves;
  }

  // Returns the leaves. Under a leaf above the last level, no row passes the tests.
  std::vector<NodeRef> AddLevels(const Unfolded& tree, TreeForm form) {
    std::vector<uint32_t> level = {0}, next;
    for (size_t left = tree.nodes[0].levels; left > 0; --left, level = std::exchange(next, {})) {
      for (const uint32_t index : level) {
        const Unfolded::Node& node = tree.nodes[index];
        if (form == TreeForm::kComplete || next.empty()) {
          plan_.tests.items.push_back(node.left ? node.test : Derived({}) * kWordsPerMask);
        }
        next.insert(next.end(), {node.left ? node.left : index, node.left ? node.left + 1 : index});
      }
    }
    std::vector<NodeRef> leaves(level.size());
    std::ranges::transform(level, leaves.begin(), [&](uint32_t i) { return tree.nodes[i].ref; });
    return leaves;
  }

  TreeForm FormOf(const Unfolded& tree) const {
    if (IsSymmetric(tree)) return TreeForm::kSymmetric;
    const Unfolded::Node& root = tree.nodes[0];
    if (root.levels > kMaxCompleteLevels) return TreeForm::kLopsided;
    const auto cost = [&](TreeForm form, size_t leaves) {
      return SweptTreeCost(form, double(leaves), leaves_).Of(kSweepRows);
    };
    const bool pads =
        cost(TreeForm::kComplete, 1 << root.levels) < cost(TreeForm::kLopsided, root.leaves);
    return pads ? TreeForm::kComplete : TreeForm::kLopsided;
  }

  void AddTree(const Unfolded& tree) {
    const TreeForm form = FormOf(tree);
    const std::vector<NodeRef> leaves =
        form == TreeForm::kLopsided ? AddSteps(tree) : AddLevels(tree, form);
    plan_.steps.Close();
    plan_.tests.Close();
    plan_.trees.push_back({uint32_t(leaves.size()), form, uint32_t(plan_.tokens.size()),
                           uint32_t(plan_.chunks.size())});
    for (const NodeRef leaf : leaves) plan_.tokens.push_back(leaves_.TokenOf(forest_, leaf));
    if (leaves_.HasDoubleWeights()) {
      for (const Token token : std::span(plan_.tokens).last(leaves.size())) {
        plan_.doubles.push_back(leaves_.doubles[token]);
      }
    }
    if (leaves_.HasFloatWeights() && leaves.size() <= kMaxShuffledLeaves) {
      AddChunks(std::span(plan_.tokens).last(leaves.size()));
    }
  }

  void AddChunks(std::span<const Token> tokens) {
    for (size_t leaf = 0; leaf < tokens.size(); ++leaf) {
      if (leaf % 16 == 0) plan_.chunks.emplace_back();
      const Token change = tokens[leaf] ^ (leaf < 16 ? 0 : tokens[leaf - 16]);
      for (size_t byte = 0; byte < 4; ++byte) {
        plan_.chunks.back().planes[byte][leaf % 16] = static_cast<uint8_t>(change >> (8 * byte));
      }
    }
  }

  const Forest& forest_;
  const LeafTable& leaves_;
  SweepPlan<Real>& plan_;
  Lists<Key<Real>> sorted_cuts_;  // Per column. A cut's place among the items is its mask's.
  std::unordered_map<uint32_t, size_t> column_of_;
  std::unordered_map<MaskList, uint32_t> derived_;
  CutMaker<Real> cuts_;
};

}  // namespace

template <class Real>
SweepPlan<Real>::SweepPlan(const Forest& forest, const LeafTable& leaves, size_t first, size_t last)
    : first_tree(first) {
  SweepPlanner<Real>(forest, leaves, *this)
      .Plan(std::span(forest.roots).subspan(first, last - first));
}

template struct SweepPlan<float>;
template struct SweepPlan<double>;

}  // namespace ortboost::trees
