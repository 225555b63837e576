#include <algorithm>
#include <map>

#include "trees/kernels/common/column_map.h"
#include "trees/kernels/scan/scan.h"

namespace ortboost::trees {
namespace {

// A lopsided group looks an entry of the table up for every split. A complete group does so once
// for each level, and only selects among its splits, which costs about a fifth as much for each.
TreeForm FormOf(std::span<const UnfoldedTree> trees, size_t levels, size_t most_splits) {
  if ((size_t{1} << std::min<size_t>(levels, 9)) > kMaxScanLeaves) return TreeForm::kLopsided;
  if (std::ranges::all_of(trees, &UnfoldedTree::IsSymmetric)) return TreeForm::kSymmetric;
  // Beyond this, the padding costs a single row more in memory than it saves in arithmetic.
  return (size_t{1} << levels) <= 3 * most_splits ? TreeForm::kComplete : TreeForm::kLopsided;
}

template <class Real>
class ScanPlanner {
 public:
  ScanPlanner(const Forest& forest, const LeafTable& leaves)
      : forest_(forest),
        map_(forest),
        cut_maker_(forest),
        plan_{{}, {}, {}, {{}, {}, {}, NumberedLeaves(leaves)}} {}

  std::optional<ScanPlan<Real>> Plan() && {
    if (map_.columns().size() > kMaxRankBytes + 1) return std::nullopt;
    CollectCuts();
    if (!AddSearches()) return std::nullopt;
    const std::vector<size_t> order = plan_.scanned.leaves.BestOrder({0, forest_.roots.size()});
    for (size_t first = 0; first < order.size(); first += kScanTrees) {
      AddGroup(std::span(order).subspan(first, std::min(kScanTrees, order.size() - first)));
    }
    if (!AddSetTables()) return std::nullopt;
    return std::move(plan_);
  }

 private:
  // The number of a test with one cut is 256 times its entry, plus its rank. Sets follow those.
  static constexpr uint32_t kFirstSet = kMaxRankBytes * 256;
  static constexpr size_t kMostCuts = RankSearch<Real>::kMostCuts;

  struct ColumnCuts {
    std::vector<Key<Real>> of_thresholds, of_sets;
    size_t first_entry = 0, set_table = 0;
  };
  // A column, and the cuts of a test on it.
  using Set = std::pair<uint32_t, std::vector<Key<Real>>>;
  struct SetUse {
    uint32_t set, test, lane;
  };

  CutTest<Real> CutsOf(const Split& split, size_t column) {
    return cut_maker_.ToCuts(split, map_.columns()[column].nan_key);
  }

  void CollectCuts() {
    const size_t columns = map_.columns().size();
    std::vector<DistinctKeys<Key<Real>>> of_thresholds(columns), of_sets(columns);
    for (const Split& split : forest_.splits) {
      const size_t column = map_.ColumnOf(split);
      const std::span<const Key<Real>> cuts = CutsOf(split, column).cuts;
      (cuts.size() == 1 ? of_thresholds : of_sets)[column].Add(cuts);
      cut_count_ += cuts.size();
    }
    for (size_t i = 0; i < columns; ++i) {
      by_column_.push_back({std::move(of_thresholds[i]).Sorted(), std::move(of_sets[i]).Sorted()});
    }
  }

  bool AddSearches() {
    for (size_t column = 0; column < by_column_.size(); ++column) {
      const std::span<const Key<Real>> cuts = by_column_[column].of_thresholds;
      by_column_[column].first_entry = plan_.searches.size();
      for (size_t first = 0; first < cuts.size(); first += kMostCuts) {
        if (plan_.searches.size() == kMaxRankBytes) return false;
        plan_.ranked_columns.push_back(map_.columns()[column]);
        AddSearch(cuts.subspan(first, std::min(kMostCuts, cuts.size() - first)));
      }
    }
    return true;
  }

  void AddSearch(std::span<const Key<Real>> sorted) {
    constexpr size_t kRound = RankSearch<Real>::kRound;
    auto& cuts = plan_.searches.emplace_back().cuts;
    cuts.fill(kHighestKey<Real>);
    std::ranges::copy(sorted, cuts.begin() + kRound);
    for (size_t i = 0; i < kRound; ++i) cuts[i] = cuts[kRound + i * kRound + kRound - 1];
  }

  NumberedTest Number(const Split& split) {
    const uint32_t column = map_.ColumnOf(split);
    const CutTest<Real> test = CutsOf(split, column);
    if (test.cuts.size() == 1) {
      const ColumnCuts& cuts = by_column_[column];
      const size_t rank = PositionOf<Key<Real>>(cuts.of_thresholds, test.cuts[0]);
      const size_t entry = cuts.first_entry + rank / kMostCuts;
      return {uint32_t(256 * entry + rank % kMostCuts), test.left, test.right};
    }
    const auto [set, is_new] =
        set_numbers_.try_emplace({column, {test.cuts.begin(), test.cuts.end()}}, sets_.size());
    if (is_new) sets_.push_back(&set->first);
    return {kFirstSet + set->second, test.left, test.right};
  }

  void AddGroup(std::span<const size_t> indices) {
    std::vector<UnfoldedTree> trees;
    uint32_t levels = 0, splits = 0;
    for (const size_t index : indices) {
      const UnfoldedTree& tree = trees.emplace_back(
          forest_, forest_.roots[index], [this](const Split& split) { return Number(split); });
      levels = std::max(levels, tree.root().levels);
      splits = std::max(splits, tree.root().leaves - 1);
    }
    ScannedTrees& scanned = plan_.scanned;
    ScanGroup group{FormOf(trees, levels, splits), levels, uint32_t(scanned.tests.size()), splits,
                    uint32_t(scanned.places.size())};
    if (group.form == TreeForm::kSymmetric) group.tests = levels;
    if (group.form == TreeForm::kComplete) group.tests = (1U << levels) - 1;
    if (group.form == TreeForm::kLopsided) scanned.places.resize(group.first_place + splits);
    ScanTest failed{};
    failed.rank.fill(ScanTest::kNever);
    scanned.tests.resize(group.first_test + group.tests, failed);
    scanned.groups.push_back(group);
    for (size_t lane = 0; lane < trees.size(); ++lane) {
      const std::vector<NodeRef> leaves = group.form == TreeForm::kLopsided
                                              ? AddLopsided(trees[lane], group, lane)
                                              : AddByLevels(trees[lane], group, lane);
      scanned.leaves.Append(forest_, indices[lane], leaves);
    }
  }

  // These two return the tree's leaves.
  std::vector<NodeRef> AddLopsided(const UnfoldedTree& tree, const ScanGroup& group, size_t lane) {
    size_t step = 0;
    for (const UnfoldedTree::Node& node : tree.nodes()) {
      if (!node.IsSplit()) continue;
      ScanPlace& place = plan_.scanned.places[group.first_place + step];
      place.first_leaf[lane] = node.first_leaf;
      place.first_right_leaf[lane] = tree.Right(node).first_leaf;
      SetTest(group.first_test + step++, lane, node.test);
    }
    return tree.Leaves();
  }

  std::vector<NodeRef> AddByLevels(const UnfoldedTree& tree, const ScanGroup& group, size_t lane) {
    UnfoldedTree::Padded padded = tree.Pad(group.levels);
    for (size_t i = 0; i < group.tests; ++i) {
      const size_t place = group.form == TreeForm::kSymmetric ? (size_t{1} << i) - 1 : i;
      if (padded.splits[place]) SetTest(group.first_test + i, lane, padded.splits[place]->test);
    }
    return std::move(padded.leaves);
  }

  void SetTest(size_t index, size_t lane, uint32_t number) {
    if (number >= kFirstSet) {
      set_uses_.push_back({number - kFirstSet, uint32_t(index), uint32_t(lane)});
      return;
    }
    ScanTest& test = plan_.scanned.tests[index];
    test.entry[lane] = number / 256;
    test.rank[lane] = int8_t(int(number % 256) - 128);
  }

  bool AddSetTables() {
    // The tables grow with the product of cuts and tests, and must not dwarf the forest.
    const size_t most_words = std::min<size_t>(2 << 20, 64 * cut_count_ + (256 << 10));
    const size_t tests = plan_.scanned.tests.size();
    size_t words = 0;
    for (size_t column = 0; column < by_column_.size(); ++column) {
      const std::vector<Key<Real>>& cuts = by_column_[column].of_sets;
      if (cuts.empty()) continue;
      const size_t size = (cuts.size() + 1) * tests;
      words += size;
      if (words > most_words) return false;
      by_column_[column].set_table = plan_.set_tables.size();
      plan_.set_tables.push_back({map_.columns()[column], cuts, std::vector<TreeBits>(size)});
    }
    // First a bit marks the ranks at which a set's answer changes. A running XOR then gives the
    // answers themselves.
    for (const SetUse& use : set_uses_) {
      const auto& [column, cuts] = *sets_[use.set];
      SetTable<Real>& table = plan_.set_tables[by_column_[column].set_table];
      for (const Key<Real> cut : cuts) {
        const size_t rank = PositionOf<Key<Real>>(table.cuts, cut) + 1;
        table.right[rank * tests + use.test] ^= TreeBits{1} << use.lane;
      }
    }
    for (SetTable<Real>& table : plan_.set_tables) {
      for (size_t i = tests; i < table.right.size(); ++i) table.right[i] ^= table.right[i - tests];
    }
    return true;
  }

  const Forest& forest_;
  ColumnMap<Real> map_;
  CutMaker<Real> cut_maker_;
  std::vector<ColumnCuts> by_column_;
  size_t cut_count_ = 0;
  std::map<Set, uint32_t> set_numbers_;
  std::vector<const Set*> sets_;  // By number.
  std::vector<SetUse> set_uses_;
  ScanPlan<Real> plan_;
};

}  // namespace

template <class Real>
std::optional<ScanPlan<Real>> ScanPlan<Real>::From(const Forest& forest, const LeafTable& leaves) {
  return ScanPlanner<Real>(forest, leaves).Plan();
}

template struct ScanPlan<float>;
template struct ScanPlan<double>;

}  // namespace ortboost::trees
