#include <algorithm>
#include <map>
#include <numeric>

#include "trees/sweep.h"

namespace ortboost::trees {
namespace {

constexpr uint32_t kWordsPerMask = sizeof(RowMask) / 8;

// A tree with its shared parts unfolded, breadth first. Children are adjacent.
struct Unfolded {
  struct Node {
    NodeRef ref;
    uint32_t test = 0, left = 0;
    uint32_t leaves = 1, first_leaf = 0;
  };
  std::vector<Node> nodes;
};

template <class Real>
class SweepPlanner {
 public:
  SweepPlanner(const Forest& forest, const LeafTable<Real>& leaves, SweepPlan<Real>& plan)
      : forest_(forest), leaves_(leaves), plan_(plan) {}

  void Plan(std::span<const NodeRef> roots) {
    ChooseColumns(SplitsUnder(roots));
    for (const NodeRef root : roots) AddTree(Unfold(root));
  }

 private:
  std::vector<NodeRef> SplitsUnder(std::span<const NodeRef> roots) const {
    std::vector<NodeRef> splits;
    const auto add = [&](NodeRef node) {
      if (!IsLeaf(node)) splits.push_back(node);
    };
    std::ranges::for_each(roots, add);
    for (size_t i = 0; i < splits.size(); ++i) {
      const Split& split = forest_.splits[splits[i]];
      add(split.if_true);
      add(split.if_false);
    }
    return splits;
  }

  void ChooseColumns(std::vector<NodeRef> splits) {
    const auto feature = [&](NodeRef node) { return forest_.splits[node].feature; };
    std::ranges::sort(splits, {}, feature);
    for (auto begin = splits.begin(); begin != splits.end();) {
      const auto end = std::ranges::upper_bound(begin, splits.end(), feature(*begin), {}, feature);
      AddColumn({begin, end});
      begin = end;
    }
    plan_.cut_count = sorted_cuts_.items.size();
  }

  // NaN goes to the end that most splits prefer. The others get a derived mask.
  void AddColumn(std::span<const NodeRef> splits) {
    const auto prefers_high = [&](NodeRef node) { return PrefersHighNan(forest_.splits[node]); };
    const bool high_nan = 2 * std::ranges::count_if(splits, prefers_high) > std::ssize(splits);
    plan_.columns.push_back(
        {forest_.splits[splits[0]].feature, high_nan ? kHighestKey<Real> : kLowestKey<Real>});
    std::vector<Key<Real>> keys;
    for (const NodeRef node : splits) {
      cuts_.Assign(forest_, forest_.splits[node], high_nan);
      keys.insert(keys.end(), cuts_.cuts().begin(), cuts_.cuts().end());
    }
    std::ranges::sort(keys);
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
    sorted_cuts_.Append(keys);
    AddSearch(keys);
  }

  void AddSearch(std::span<const Key<Real>> sorted) {
    constexpr size_t kFanOut = CutSearch::kWideCuts + 1;
    CutSearch search{uint32_t(sorted.size()), 0, 0, uint32_t(plan_.search_keys.size())};
    size_t ranks = 1;
    for (; ranks * CutSearch::kBinarySize <= sorted.size(); ranks *= kFanOut) ++search.wide_levels;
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
    plan_.search_keys.resize(search.first_key + CutSearch::kBinarySize);
    for (size_t level = 0; level < search.wide_levels; ++level) add_level(kFanOut);
  }

  // Leaves the split's cuts in cuts_, and returns the mask of the rows that take the odd child.
  uint32_t MaskOf(const Split& split) {
    const size_t column =
        std::ranges::lower_bound(plan_.columns, split.feature, {}, &Column<Real>::feature) -
        plan_.columns.begin();
    cuts_.Assign(forest_, split, plan_.columns[column].nan_key == kHighestKey<Real>);
    masks_.clear();
    for (const Key<Real> cut : cuts_.cuts()) {
      masks_.push_back(&*std::ranges::lower_bound(sorted_cuts_[column], cut) -
                       sorted_cuts_.items.data());
    }
    if (masks_.size() == 1) return masks_[0];
    const auto [entry, is_new] = derived_.try_emplace(masks_, plan_.cut_count + derived_.size());
    if (is_new) plan_.derived.Append(masks_);
    return entry->second;
  }

  Unfolded Unfold(NodeRef root) {
    std::vector<Unfolded::Node> nodes = {{root}};
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (IsLeaf(nodes[i].ref)) continue;
      nodes[i].test = MaskOf(forest_.splits[nodes[i].ref]) * kWordsPerMask;
      nodes[i].left = nodes.size();
      nodes.insert(nodes.end(), {{cuts_.even()}, {cuts_.odd()}});
    }
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (node->left) node->leaves = nodes[node->left].leaves + nodes[node->left + 1].leaves;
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

  void AddSteps(const Unfolded& tree) {
    const auto slot = [](size_t leaf) { return static_cast<uint16_t>(leaf * kWordsPerMask); };
    const auto mid = [&](const Unfolded::Node& node) {
      return slot(node.left ? tree.nodes[node.left + 1].first_leaf : kSpareSlot);
    };
    std::vector<bool> is_child_in_step(tree.nodes.size());
    for (size_t i = 0; i < tree.nodes.size(); ++i) {
      const Unfolded::Node& node = tree.nodes[i];
      if (!node.left || is_child_in_step[i]) continue;
      is_child_in_step[node.left] = is_child_in_step[node.left + 1] = true;
      const Unfolded::Node &left = tree.nodes[node.left], &right = tree.nodes[node.left + 1];
      plan_.steps.items.push_back({node.test, left.test, right.test, slot(node.first_leaf),
                                   slot(node.first_leaf + node.leaves), mid(node), mid(left),
                                   mid(right)});
    }
  }

  void AddTree(const Unfolded& unfolded) {
    const SweepTree tree{unfolded.nodes[0].leaves, IsSymmetric(unfolded),
                         uint32_t(plan_.tokens.size()), uint32_t(plan_.chunks.size())};
    plan_.trees.push_back(tree);
    if (tree.symmetric) {
      for (size_t level_size = tree.leaves / 2; level_size > 0; level_size /= 2) {
        plan_.steps.items.emplace_back().test = unfolded.nodes[level_size - 1].test;
      }
    } else {
      AddSteps(unfolded);
    }
    plan_.steps.Close();

    plan_.tokens.resize(tree.first_token + tree.leaves);
    const std::span tokens = std::span(plan_.tokens).subspan(tree.first_token);
    for (const Unfolded::Node& node : unfolded.nodes) {
      if (!node.left) tokens[node.first_leaf] = leaves_.TokenOf(forest_, node.ref);
    }
    if (sizeof(Real) == 4 && leaves_.layout == LeafTable<Real>::kScalar &&
        tree.leaves <= kMaxShuffledLeaves) {
      AddChunks(tokens);
    }
  }

  void AddChunks(std::span<const Token<Real>> tokens) {
    for (size_t leaf = 0; leaf < tokens.size(); ++leaf) {
      if (leaf % 16 == 0) plan_.chunks.emplace_back();
      const Token<Real> change = tokens[leaf] ^ (leaf < 16 ? 0 : tokens[leaf - 16]);
      for (size_t byte = 0; byte < 4; ++byte) {
        plan_.chunks.back().planes[byte][leaf % 16] = static_cast<uint8_t>(change >> (8 * byte));
      }
    }
  }

  const Forest& forest_;
  const LeafTable<Real>& leaves_;
  SweepPlan<Real>& plan_;
  Lists<Key<Real>> sorted_cuts_;  // Per column. A cut's place among the items is its mask's.
  std::map<std::vector<uint32_t>, uint32_t> derived_;
  Cuts<Real> cuts_;
  std::vector<uint32_t> masks_;
};

}  // namespace

template <class Real>
SweepPlan<Real>::SweepPlan(const Forest& forest, const LeafTable<Real>& leaves, size_t first,
                           size_t last)
    : first_tree(first) {
  SweepPlanner<Real>(forest, leaves, *this)
      .Plan(std::span(forest.roots).subspan(first, last - first));
}

template struct SweepPlan<float>;
template struct SweepPlan<double>;

}  // namespace ortboost::trees
