// What each kernel is expected to cost, in cycles. Only the ratios matter: they choose the kernel
// for a block of rows, and say whether it is worth a second thread. A wrong choice costs time, but
// changes no answer. benchmarks/trees/methods.py compares the choices with the kernels' real times.
#pragma once

#include <array>

#include "trees/kernels/scan/scan.h"
#include "trees/kernels/sweep/sweep.h"
#include "trees/kernels/walk/walk.h"

namespace ortboost::trees {

// What the walk must do for each row of some trees.
struct WalkWork {
  double steps = 0, trees = 0;

  void Add(const WalkWork& other) {
    steps += other.steps;
    trees += other.trees;
  }
};

WalkWork WorkOf(const WalkTree& tree);

// How much of each row a kernel reads: its columns, and the cache lines that hold them.
struct Footprint {
  size_t columns = 0, lines = 0;
};

template <class Real>
Footprint FootprintOf(const std::vector<Column<Real>>& columns);

double WalkCost(const WalkWork& work, Footprint footprint, WalkOrder order, size_t rows);

// Whether sweeping a full block through this tree would beat walking it, leaving the binning aside.
bool SuitsSweep(const WalkTree& tree);

struct SweepCost {
  double Of(size_t rows) const {
    const size_t width = std::countr_zero(MaskBytes(rows) / MaskBytes(1));
    return by_mask_width[width] + per_row * double(TileSize(rows, 1));
  }

  std::array<double, 4> by_mask_width;  // From the narrowest to the widest.
  double per_row;
};

template <class Real>
SweepCost CostOf(const SweepPlan<Real>& plan);

// For one row.
template <class Real>
double CostOf(const ScanPlan<Real>& plan);

// Starting and joining a thread that is awake.
inline constexpr double kThreadStart = 15'000;

// The threads that should share the trees of a block of this cost.
size_t TeamSize(double cost);

// How long that block then takes, if there are only so many threads.
double TimeOfTeam(double cost, size_t threads);

}  // namespace ortboost::trees
