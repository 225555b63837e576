#include "trees/predict/costs.h"

#include <cmath>

namespace ortboost::trees {

// The constants were fitted to the workloads and the drawn models of benchmarks/trees, with AVX2.

constexpr double kPerLine = 10;  // Of the input, which comes from beyond the second-level cache.

// A few rows go far down a lopsided tree, so the mean depth is above the typical one. But a guess
// that is much too high could choose a sweep that loses even to ONNX Runtime's plain walk.
WalkWork WorkOf(const WalkTree& tree) {
  const double typical = tree.shape.TypicalDepth();
  return {std::min(std::sqrt(typical * tree.shape.depth_of_leaves), typical + 6), 1};
}

template <class Real>
Footprint FootprintOf(const std::vector<Column<Real>>& columns) {
  std::vector<uint32_t> lines(columns.size());
  for (size_t i = 0; i < lines.size(); ++i) lines[i] = columns[i].feature / (64 / sizeof(Real));
  SortUnique(lines);
  return {columns.size(), lines.size()};
}

double WalkCost(const WalkWork& work, Footprint footprint, WalkOrder order, size_t rows) {
  const auto [columns, lines] = footprint;
  if (order == WalkOrder::kInPlace) {
    const double lines_read = std::min(work.steps, double(lines));
    return double(rows) * (11 * work.steps + 8 * work.trees + kPerLine * lines_read);
  }
  // Vectors convert a whole group of rows, however few of them there are.
  const double keys = rows < kFewestTileRows
                          ? 5.0 * double(rows * columns)
                          : 0.7 * double(TileSize(rows, columns)) + 0.3 * double(rows * columns);
  const double per_step = order == WalkOrder::kByRow ? 3.2 : 3;
  return keys + double(rows) * (per_step * work.steps + 6 * work.trees + kPerLine * double(lines));
}

bool SuitsSweep(const WalkTree& tree) {
  const double swept = 7.0 * tree.shape.leaves + 1.2 * kSweepRows;
  return swept < WalkCost(WorkOf(tree), {}, WalkOrder::kByTree, kSweepRows);
}

template <class Real>
SweepCost CostOf(const SweepPlan<Real>& plan) {
  SweepCost cost{{}, kPerLine * double(FootprintOf(plan.bins.columns).lines)};
  // Binning makes the masks and searches each column. Numbering then depends on each tree's form.
  double masks = 1.5 * double(plan.bins.mask_count()) + double(plan.bins.derived.items.size());
  for (const CutSearch& search : plan.bins.searches) {
    cost.per_row += 1.2 + 0.3 * search.binary_levels + 2.5 * search.wide_levels;
  }
  masks += 150.0 * double(plan.bins.columns.size());
  for (const SweptTree& tree : plan.swept.trees) {
    masks += 70;
    if (tree.form == TreeForm::kComplete) masks += 1.3 * tree.leaves;
    if (tree.form == TreeForm::kLopsided) masks += 3.5 * tree.leaves;
    cost.per_row += std::min(0.3 + tree.leaves / 128.0, 1.2);
  }
  cost.by_mask_width = {masks, 1.1 * masks, 1.4 * masks, 2.5 * masks};
  return cost;
}

template <class Real>
double CostOf(const ScanPlan<Real>& plan) {
  const double entries = double(plan.searches.size()), look_up = 2 + entries / 8;
  double cost = 12 * entries + 2.0 * double(plan.scanned.leaves.trees());
  cost += double(plan.set_tables.size()) * (60 + double(plan.scanned.tests.size()) / 2);
  for (const ScanGroup& group : plan.scanned.groups) {
    cost += 40 + (group.form == TreeForm::kLopsided ? (look_up + 2) * group.tests
                                                    : look_up * group.levels + 4.0 * group.tests);
  }
  return cost;
}

size_t TeamSize(double cost) {
  // About 20 us, beside which it takes little to start and join a thread that is awake.
  constexpr double kCyclesPerThread = 80'000;
  // The threads add their leaves one after the other, so more would only wait.
  constexpr double kMostThreads = 6;
  return static_cast<size_t>(std::clamp(cost / kCyclesPerThread, 1.0, kMostThreads));
}

double TimeOfTeam(double cost, size_t threads) {
  // Each thread prepares all of the rows, and they add their leaves one after the other.
  constexpr double kUnshared = 0.35;
  return cost * (kUnshared + (1 - kUnshared) / double(std::min(threads, TeamSize(cost))));
}

template Footprint FootprintOf(const std::vector<Column<float>>&);
template Footprint FootprintOf(const std::vector<Column<double>>&);
template SweepCost CostOf(const SweepPlan<float>&);
template SweepCost CostOf(const SweepPlan<double>&);
template double CostOf(const ScanPlan<float>&);
template double CostOf(const ScanPlan<double>&);

}  // namespace ortboost::trees
