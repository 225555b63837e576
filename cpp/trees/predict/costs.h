// The cost model that picks a kernel.
#pragma once

#include "trees/kernels/scan/scan.h"
#include "trees/kernels/sweep/sweep.h"
#include "trees/kernels/walk/walk.h"

namespace ortboost::trees {

// The steps that a group of paths takes through a tree, with the leaves counted as two.
inline double WalkSteps(const WalkTree& tree) {
  return 2 + std::min<double>(tree.size.depth, 1.4 * tree.size.mean_depth + 1);
}

inline Cost WalkCost(double steps, size_t columns, WalkOrder order, bool converts) {
  if (!converts) return {0, 8.0 * steps};
  return {0, order == WalkOrder::kByRow ? 3.2 * steps + 4.0 * double(columns)
                                        : 2.2 * steps + 2.0 * double(columns)};
}

template <class Real>
Cost ScanCost(const ScanPlan<Real>& plan) {
  const auto bytes = double(plan.ranked_columns.size()), steps = double(plan.groups.items.size());
  // Beyond the second-level cache, memory sets the pace.
  const double per_step = std::max(steps * sizeof(ScanStep) > 400e3 ? 16 : 8, 3 + int(bytes) / 8);
  const double sets = double(plan.set_tables.size()) * (100 + steps);
  return {0, 25 * bytes + sets + per_step * steps + 5 * double(plan.tokens.size())};
}

template <class Real>
Cost SweepCost(const SweepPlan<Real>& plan, const LeafTable& leaves) {
  Cost cost{
      6.0 * double(plan.cut_count + plan.derived.size()) + 2.0 * double(plan.derived.items.size()),
      0};
  for (const CutSearch& search : plan.searches) cost.per_row += 5 + 3 * search.wide_levels;
  for (const SweepTree& tree : plan.trees) {
    const Cost added = SweptTreeCost(tree.form, tree.leaves, leaves);
    cost.fixed += added.fixed;
    cost.per_row += added.per_row;
  }
  return cost;
}

}  // namespace ortboost::trees
