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

  // Adds every tree's votes, in the order of the trees. `block` has at most max_rows() rows.
  void Run(const Matrix& block, const Totals& totals) const;

  size_t max_rows() const { return max_rows_; }

 private:
  // A run of trees that one kernel takes.
  struct Stage {
    size_t first_tree, last_tree;
    double walk_steps = 0;
    std::optional<SweepPlan<Real>> sweep = {};
    Cost sweep_cost = {};
  };

  bool MaySweep(size_t tree) const;
  Stage PlanStage(const Forest& forest, size_t first) const;
  void PlanScan(const Forest& forest);

  WalkTask PlanWalk(const Stage& stage, size_t rows) const;
  double CostOfWalk(const Stage& stage, size_t rows) const;
  bool Sweeps(const Stage& stage, size_t rows) const;

  const LeafTable& leaves_;
  Method method_;
  WalkPlan<Real> walk_;
  std::vector<Stage> stages_;
  std::optional<ScanPlan<Real>> scan_;
  size_t max_rows_, max_scanned_rows_ = 0;
};

}  // namespace ortboost::trees
