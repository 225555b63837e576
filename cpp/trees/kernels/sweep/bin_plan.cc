#include <algorithm>
#include <utility>

#include "trees/kernels/sweep/bins.h"

namespace ortboost::trees {
namespace {

std::vector<NodeRef> SplitsUnder(const Forest& forest, std::span<const NodeRef> roots) {
  std::vector<NodeRef> splits;
  const auto add = [&](NodeRef node) {
    if (!IsLeaf(node)) splits.push_back(node);
  };
  std::ranges::for_each(roots, add);
  for (size_t done = 0; done < splits.size();) {
    const Split& split = forest.splits[splits[done++]];
    add(split.if_true);
    add(split.if_false);
  }
  return splits;
}

}  // namespace

template <class Real>
BinPlanner<Real>::BinPlanner(const Forest& forest, std::span<const NodeRef> roots)
    : forest_(forest), cut_maker_(forest) {
  std::unordered_map<uint32_t, std::vector<NodeRef>> by_feature;
  for (const NodeRef node : SplitsUnder(forest, roots)) {
    by_feature[forest.splits[node].feature].push_back(node);
  }
  std::vector<uint32_t> features;
  features.reserve(by_feature.size());
  for (const auto& entry : by_feature) features.push_back(entry.first);
  std::ranges::sort(features);
  for (const uint32_t feature : features) {
    column_of_feature_[feature] = bins_.columns.size();
    AddColumn(by_feature[feature]);
  }
  bins_.cut_count = sorted_cuts_.items.size();
}

// LightGBM treats NaN as 0 where it saw none in training. Otherwise NaN goes to the end that most
// splits prefer, and the other splits get a second cut for it.
template <class Real>
Key<Real> BinPlanner<Real>::ChooseNanKey(std::span<const NodeRef> splits) {
  const auto suits_zero = [&](NodeRef node) {
    return cut_maker_.NeedsNoNanCut(forest_.splits[node], 0);
  };
  if (std::ranges::all_of(splits, suits_zero)) return 0;
  const auto prefers_high = [&](NodeRef node) { return PrefersHighNan(forest_.splits[node]); };
  return EndKey<Real>(2 * std::ranges::count_if(splits, prefers_high) > std::ssize(splits));
}

template <class Real>
void BinPlanner<Real>::AddColumn(std::span<const NodeRef> splits) {
  const Key<Real> nan_key = ChooseNanKey(splits);
  bins_.columns.push_back({forest_.splits[splits[0]].feature, nan_key});
  DistinctKeys<Key<Real>> cuts;
  for (const NodeRef node : splits) cuts.Add(cut_maker_.ToCuts(forest_.splits[node], nan_key).cuts);
  const std::vector<Key<Real>> sorted = std::move(cuts).Sorted();
  sorted_cuts_.Append(sorted);
  AddSearch(sorted);
}

template <class Real>
void BinPlanner<Real>::AddSearch(std::span<const Key<Real>> sorted) {
  constexpr size_t kWideChildren = CutSearch::kWideCuts + 1;
  std::vector<Key<Real>>& keys = bins_.search_keys;
  CutSearch search{uint32_t(sorted.size()), 0, 0, uint32_t(keys.size())};
  // The search must tell apart one more rank than there are cuts.
  size_t ranks = 1;
  const uint32_t most_levels = MaxBinaryLevels(sizeof(Key<Real>));
  for (; ranks << most_levels <= sorted.size(); ranks *= kWideChildren) ++search.wide_levels;
  for (; ranks <= sorted.size(); ranks *= 2) ++search.binary_levels;
  bins_.searches.push_back(search);

  // Each node of a level covers `ranks` ranks, and splits them equally among its children.
  size_t nodes = 1;
  const auto add_level = [&](size_t children) {
    ranks /= children;
    nodes *= children;
    for (size_t child = 1; child < nodes; ++child) {
      if (child % children == 0) continue;  // A level above has this cut.
      const size_t cut = child * ranks - 1;
      keys.push_back(cut < sorted.size() ? sorted[cut] : kHighestKey<Real>);
    }
  };
  keys.push_back(0);
  for (size_t level = 0; level < search.binary_levels; ++level) add_level(2);
  keys.resize(search.first_key + search.BinarySize());
  for (size_t level = 0; level < search.wide_levels; ++level) add_level(kWideChildren);
}

template <class Real>
NumberedTest BinPlanner<Real>::TestOf(const Split& split) {
  const size_t column = column_of_feature_[split.feature];
  const CutTest<Real> test = cut_maker_.ToCuts(split, bins_.columns[column].nan_key);
  return {MaskOf(column, test.cuts), test.left, test.right};
}

// The mask of the rows that are above an odd number of these cuts of a column.
template <class Real>
uint32_t BinPlanner<Real>::MaskOf(size_t column, std::span<const Key<Real>> cuts) {
  const auto above = [&](size_t i) {
    return uint32_t(sorted_cuts_.bounds[column] + PositionOf(sorted_cuts_[column], cuts[i]));
  };
  if (cuts.size() == 1) return above(0);
  // Two neighbouring cuts enclose one category. All sets that have it share its mask, which halves
  // the masks that each set reads.
  std::vector<uint32_t> masks;
  for (size_t i = 0; i < cuts.size(); ++i) {
    uint32_t mask = above(i);
    if (i + 1 < cuts.size() && above(i + 1) == mask + 1) {
      mask = Derive({mask, mask + 1});
      ++i;
    }
    masks.push_back(mask);
  }
  return masks.size() == 1 ? masks[0] : Derive(masks);
}

template <class Real>
uint32_t BinPlanner<Real>::Derive(const std::vector<uint32_t>& masks) {
  return derived_masks_.try_emplace(masks, bins_.cut_count + derived_masks_.size()).first->second;
}

template <class Real>
Bins<Real> BinPlanner<Real>::Finish() && {
  // This order puts a category's mask before the sets that use it, which are no shorter and were
  // numbered later.
  std::vector<std::pair<std::vector<uint32_t>, uint32_t>> entries(derived_masks_.begin(),
                                                                  derived_masks_.end());
  std::ranges::sort(entries, {}, [](const auto& e) { return std::pair(e.first.size(), e.second); });
  for (const auto& [masks, index] : entries) {
    bins_.derived.items.push_back(index);
    bins_.derived.Append(masks);
  }
  return std::move(bins_);
}

template class BinPlanner<float>;
template class BinPlanner<double>;

}  // namespace ortboost::trees
