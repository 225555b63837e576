// A forest packed for the kernels, and the choice among them for each block of rows.
#pragma once

#include "trees/predict/costs.h"
#include "trees/predict/method.h"

namespace ortboost::trees {

template <class Real>
class Schedule {
 public:
  // Keeps a reference to `leaves`.
  Schedule(const Forest& forest, const LeafTable& leaves, Method method);

  // Adds every tree's votes, in the order of the trees. `block` has at most max_rows() rows. The
  // executor's threads share the trees if the block is worth it.
  void Run(const Matrix& block, const Totals& totals, const Executor& executor) const;

  // The kernels that Run uses for a block of this many rows, in their order.
  std::vector<Method> MethodsFor(size_t rows) const;

  double Cost(size_t rows) const;

  size_t max_rows() const { return max_rows_; }

 private:
  // Consecutive trees, which are either all swept or all walked.
  struct Stage {
    TreeRange trees;
    WalkWork walk = {};
    std::optional<SweepPlan<Real>> sweep = {};
    SweepCost sweep_cost = {};
  };

  // One call of a kernel.
  struct Pass {
    Method method;
    TreeRange trees;
    double cost;
    const SweepPlan<Real>* sweep = nullptr;
  };

  bool FitsWhenUnfolded() const;
  Stage PlanStage(const Forest& forest, size_t first, bool may_sweep) const;
  void PlanScan(const Forest& forest);

  Pass ChooseWalk(TreeRange trees, const WalkWork& work, size_t rows) const;
  bool Sweeps(const Stage& stage, size_t rows) const;
  template <class Visit>
  void ForEachPass(size_t rows, Visit visit) const;

  const LeafTable& leaves_;
  Method method_;
  WalkPlan<Real> walk_;
  Footprint walk_footprint_;
  std::vector<Stage> stages_;
  std::optional<ScanPlan<Real>> scan_;
  double scan_cost_ = 0;  // Of one row.
  size_t max_rows_, max_scanned_rows_ = 0;
};

}  // namespace ortboost::trees
