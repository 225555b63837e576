// The cost model that picks a kernel. Costs are cycles, fitted on Zen 3 with AVX2 by
// benchmarks/tree_methods.py. Only their ratios matter.
#pragma once

#include "trees/sweep.h"
#include "trees/walk.h"

namespace ortboost::trees {

// The cost of a block of rows.
struct Cost {
  double fixed = 0, per_row = 0;

  double Of(size_t rows) const { return fixed + per_row * double(rows); }
};

// The steps that one row takes through a tree, with its leaf counted as one.
inline double WalkSteps(const WalkTree& tree) {
  const bool drains = tree.lockstep_depth < tree.size.depth;
  return 1 + tree.lockstep_depth + (drains ? 3 : 0);
}

inline Cost WalkCost(double steps, size_t columns, bool converts) {
  return {0, converts ? 2.0 * steps + 1.0 * double(columns) : 5.0 * steps};
}

// What a tree adds to a sweep, without its share of the binning.
inline Cost SweptTreeCost(double leaves, double steps, bool shuffles) {
  return {100 + 1.2 * leaves + 9 * steps, shuffles ? 0.15 + leaves / 200 : 2.0};
}

template <class Real>
Cost SweepCost(const SweepPlan<Real>& plan) {
  Cost cost{
      6.0 * double(plan.cut_count + plan.derived.size()) + 2.0 * double(plan.derived.items.size()),
      0};
  for (const CutSearch& search : plan.searches) cost.per_row += 3 + 2 * search.wide_levels;
  for (size_t i = 0; i < plan.trees.size(); ++i) {
    const SweepTree& tree = plan.trees[i];
    const Cost added = SweptTreeCost(tree.symmetric ? 0 : tree.leaves, double(plan.steps[i].size()),
                                     plan.Shuffles(tree));
    cost.fixed += added.fixed;
    cost.per_row += added.per_row;
  }
  return cost;
}

}  // namespace ortboost::trees
