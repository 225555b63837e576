#include <algorithm>

#include "trees/kernels/common/column_map.h"
#include "trees/kernels/scan/scan.h"

namespace ortboost::trees {
namespace {

constexpr size_t kCutsPerByte = 255, kMaxSetTableBytes = 16 << 20;

template <class Real>
class ScanPlanner {
 public:
  ScanPlanner(const Forest& forest, const LeafTable& leaves, std::span<const Subtree> trees)
      : forest_(forest), leaves_(leaves), map_(forest, columns_), cuts_(forest) {
    for (size_t tree = 0; tree < trees.size(); ++tree) {
      if (tree % kScanTrees == 0) plan_.groups.bounds.push_back(plan_.groups.bounds.back());
      const uint32_t first = plan_.groups.bounds.end()[-2];
      uint32_t& end = plan_.groups.bounds.back();
      end = std::max(end, first + uint32_t(trees[tree].leaves) - 1);
    }
  }

  std::optional<ScanPlan<Real>> Plan() && {
    if (columns_.size() > kMaxRankBytes + 1) return std::nullopt;
    CollectCuts();
    if (!ChooseBytes() || !MakeSetTables()) return std::nullopt;
    plan_.groups.items.resize(steps());
    for (size_t tree = 0; tree < forest_.roots.size(); ++tree) AddTree(tree);
    // So far, a bit marks the ranks at which its set's answer changes.
    for (SetTable<Real>& table : plan_.set_tables) {
      for (size_t i = steps(); i < table.right.size(); ++i) {
        table.right[i] ^= table.right[i - steps()];
      }
    }
    return std::move(plan_);
  }

 private:
  struct ColumnCuts {
    std::vector<Key<Real>> of_thresholds, of_sets;
    size_t first_byte = 0, set_table = 0;
  };

  size_t steps() const { return plan_.groups.bounds.back(); }

  CutTest<Real> CutsOf(const Split& split) { return cuts_.ToCuts(split, map_.NanKey(split)); }

  void CollectCuts() {
    by_column_.resize(columns_.size());
    for (const Split& split : forest_.splits) {
      ColumnCuts& column = by_column_[map_.ColumnOf(split)];
      const std::span<const Key<Real>> cuts = CutsOf(split).cuts;
      auto& keys = cuts.size() == 1 ? column.of_thresholds : column.of_sets;
      keys.insert(keys.end(), cuts.begin(), cuts.end());
    }
    for (ColumnCuts& column : by_column_) {
      SortUnique(column.of_thresholds);
      SortUnique(column.of_sets);
    }
  }

  bool ChooseBytes() {
    for (size_t column = 0; column < columns_.size(); ++column) {
      const std::span<const Key<Real>> cuts = by_column_[column].of_thresholds;
      by_column_[column].first_byte = plan_.ranked_columns.size();
      for (size_t first = 0; first < cuts.size(); first += kCutsPerByte) {
        if (plan_.ranked_columns.size() == kMaxRankBytes) return false;
        plan_.ranked_columns.push_back(columns_[column]);
        AddSearch(cuts.subspan(first));
      }
    }
    return true;
  }

  void AddSearch(std::span<const Key<Real>> sorted) {
    plan_.cuts.push_back(0);
    for (size_t stride = kCutsPerByte + 1; stride > 1; stride /= 2) {
      for (size_t cut = stride / 2 - 1; cut < kCutsPerByte; cut += stride) {
        plan_.cuts.push_back(Unsigned<Real>(cut < sorted.size() ? sorted[cut] : kHighestKey<Real>));
      }
    }
  }

  bool MakeSetTables() {
    size_t bytes = 0;
    for (size_t column = 0; column < columns_.size(); ++column) {
      const std::vector<Key<Real>>& cuts = by_column_[column].of_sets;
      if (cuts.empty()) continue;
      const size_t words = (cuts.size() + 1) * steps();
      bytes += words * sizeof(TreeBits);
      if (bytes > kMaxSetTableBytes) return false;
      by_column_[column].set_table = plan_.set_tables.size();
      plan_.set_tables.push_back({columns_[column], cuts, std::vector<TreeBits>(words)});
    }
    return true;
  }

  void AddTest(const ColumnCuts& column, std::span<const Key<Real>> cuts, size_t step,
               size_t lane) {
    ScanStep& tests = plan_.groups.items[step];
    if (cuts.size() == 1) {
      const size_t rank = PositionOf<Key<Real>>(column.of_thresholds, cuts[0]);
      tests.byte[lane] = column.first_byte + rank / kCutsPerByte;
      tests.rank[lane] = int8_t(int(rank % kCutsPerByte) - 128);
      return;
    }
    tests.rank[lane] = INT8_MAX;
    for (const Key<Real> cut : cuts) {
      const size_t rank = PositionOf<Key<Real>>(column.of_sets, cut) + 1;
      plan_.set_tables[column.set_table].right[rank * steps() + step] ^= TreeBits{1} << lane;
    }
  }

  void AddTree(size_t tree) {
    constexpr size_t kNoParent = SIZE_MAX;
    const size_t lane = tree % kScanTrees;
    std::vector<ScanStep>& steps = plan_.groups.items;
    size_t next_step = plan_.groups.bounds[tree / kScanTrees], leaves = 0;
    // Each node comes with the step of which it is the right child.
    std::vector<std::pair<NodeRef, size_t>> stack = {{forest_.roots[tree], kNoParent}};
    while (!stack.empty()) {
      const auto [node, parent] = stack.back();
      stack.pop_back();
      if (parent != kNoParent) steps[parent].first_right_leaf[lane] = leaves;
      if (IsLeaf(node)) {
        plan_.tokens.items.push_back(leaves_.TokenOf(forest_, node));
        ++leaves;
        continue;
      }
      const Split& split = forest_.splits[node];
      const CutTest<Real> test = CutsOf(split);
      AddTest(by_column_[map_.ColumnOf(split)], test.cuts, next_step, lane);
      steps[next_step].first_leaf[lane] = leaves;
      stack.insert(stack.end(), {{test.right, next_step++}, {test.left, kNoParent}});
    }
    plan_.tokens.Close();
  }

  const Forest& forest_;
  const LeafTable& leaves_;
  std::vector<Column<Real>> columns_;
  ColumnMap<Real> map_;
  std::vector<ColumnCuts> by_column_;
  CutMaker<Real> cuts_;
  ScanPlan<Real> plan_;
};

}  // namespace

template <class Real>
std::optional<ScanPlan<Real>> ScanPlan<Real>::From(const Forest& forest, const LeafTable& leaves,
                                                   std::span<const Subtree> trees) {
  const auto too_large = [](const Subtree& tree) { return tree.leaves > kMaxScanLeaves; };
  if (std::ranges::any_of(trees, too_large)) return std::nullopt;
  return ScanPlanner<Real>(forest, leaves, trees).Plan();
}

template struct ScanPlan<float>;
template struct ScanPlan<double>;

}  // namespace ortboost::trees
