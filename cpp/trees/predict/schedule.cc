#include "trees/predict/schedule.h"

#include <unordered_set>

namespace ortboost::trees {
namespace {

// Counts the distinct tests of the trees given so far, which is about the number of masks that a
// sweep over them needs.
class TestCounter {
 public:
  explicit TestCounter(const Forest& forest) : forest_(forest) {}

  void Add(NodeRef root) {
    for (std::vector<NodeRef> stack = {root}; !stack.empty();) {
      const NodeRef node = stack.back();
      stack.pop_back();
      if (IsLeaf(node)) continue;
      const Split& split = forest_.splits[node];
      const uint64_t operand = UsesSet(split.mode) ? uint64_t(split.set) << 32
                                                   : std::bit_cast<uint64_t>(split.threshold);
      const uint64_t hash = (operand ^ split.feature) * 0x9E3779B97F4A7C15;
      if (auto seen = seen_[(hash ^ hash >> 29) * 0x9E3779B97F4A7C15 >> (64 - kHashBits)]; !seen) {
        seen = true;
        ++tests_;
        features_.insert(split.feature);
      }
      stack.insert(stack.end(), {split.if_true, split.if_false});
    }
  }

  // A new sweep bins every feature again, which pays once the masks outgrow the cache.
  bool IsFull() const {
    return tests_ > std::clamp<size_t>(320 * features_.size(), 1 << 14, 1 << 18);
  }

 private:
  static constexpr int kHashBits = 20;  // Collisions only make the count a little low.
  const Forest& forest_;
  std::vector<bool> seen_ = std::vector<bool>(1 << kHashBits);
  size_t tests_ = 0;
  std::unordered_set<uint32_t> features_;
};

WalkOrder OrderOf(Method walk) {
  if (walk == Method::kWalkByRow) return WalkOrder::kByRow;
  return walk == Method::kWalkByTree ? WalkOrder::kByTree : WalkOrder::kInPlace;
}

}  // namespace

template <class Real>
Schedule<Real>::Schedule(const Forest& forest, const LeafTable& leaves, Method method)
    : leaves_(leaves),
      method_(method),
      walk_(forest, leaves),
      walk_footprint_(FootprintOf(walk_.columns)),
      max_rows_(std::max(kSweepRows, walk_.tile_rows)) {
  const bool may_unfold = FitsWhenUnfolded();
  const bool may_sweep = may_unfold && (method == Method::kAutomatic || method == Method::kSweep);
  for (size_t first = 0; first < forest.roots.size(); first = stages_.back().trees.last) {
    stages_.push_back(PlanStage(forest, first, may_sweep));
    if (stages_.back().sweep) max_rows_ = kSweepRows;
  }
  if (may_unfold) PlanScan(forest);
}

// The sweep and the scan copy a subtree for each of its parents. A small file could make that
// enormous, so a forest that shares much is only walked.
template <class Real>
bool Schedule<Real>::FitsWhenUnfolded() const {
  double cuts = 0;
  for (const WalkTree& tree : walk_.trees) {
    if (tree.shape.leaves <= kMaxSweepLeaves) cuts += tree.shape.cuts;
  }
  return cuts <= 4 * double(walk_.cut_count) + 4096;
}

template <class Real>
auto Schedule<Real>::PlanStage(const Forest& forest, size_t first, bool may_sweep) const -> Stage {
  const auto is_swept = [&](size_t index) {
    const WalkTree& tree = walk_.trees[index];
    return may_sweep && tree.shape.leaves <= kMaxSweepLeaves &&
           (method_ == Method::kSweep || SuitsSweep(tree));
  };
  Stage stage{{first, first}};
  std::optional<TestCounter> tests;
  if (is_swept(first)) tests.emplace(forest);
  for (size_t& tree = stage.trees.last; tree < forest.roots.size(); ++tree) {
    if (is_swept(tree) != tests.has_value() || (tests && tests->IsFull())) break;
    stage.walk.Add(WorkOf(walk_.trees[tree]));
    if (tests) tests->Add(forest.roots[tree]);
  }
  if (!tests) return stage;
  stage.sweep = SweepPlan<Real>::From(forest, leaves_, stage.trees);
  stage.sweep_cost = CostOf(*stage.sweep);
  if (!Sweeps(stage, kSweepRows)) stage.sweep.reset();
  return stage;
}

template <class Real>
void Schedule<Real>::PlanScan(const Forest& forest) {
  if (method_ != Method::kScan && (method_ != Method::kAutomatic || !ScanHasShuffles())) return;
  const auto is_large = [](const WalkTree& tree) { return tree.shape.leaves > kMaxScanLeaves; };
  if (std::ranges::any_of(walk_.trees, is_large)) return;
  std::optional<ScanPlan<Real>> scan = ScanPlan<Real>::From(forest, leaves_);
  if (!scan) return;
  scan_cost_ = CostOf(*scan);
  const auto wins = [&](size_t rows) {
    return method_ == Method::kScan || scan_cost_ * double(rows) < Cost(rows);
  };
  while (max_scanned_rows_ < max_rows_ && wins(max_scanned_rows_ + 1)) ++max_scanned_rows_;
  if (max_scanned_rows_ > 0) scan_ = std::move(scan);
}

template <class Real>
auto Schedule<Real>::ChooseWalk(TreeRange trees, const WalkWork& work, size_t rows) const -> Pass {
  const auto pass = [&](Method method) {
    return Pass{method, trees, WalkCost(work, walk_footprint_, OrderOf(method), rows)};
  };
  if (method_ >= Method::kWalkByRow) return pass(method_);
  // Paths go in lockstep 16 at a time, along the rows if there are enough of those.
  const Pass with_keys = pass(rows < kGroupRows ? Method::kWalkByRow : Method::kWalkByTree);
  const Pass in_place = pass(Method::kWalkInPlace);
  return in_place.cost < with_keys.cost ? in_place : with_keys;
}

template <class Real>
bool Schedule<Real>::Sweeps(const Stage& stage, size_t rows) const {
  if (!stage.sweep || rows == 1) return false;
  return method_ == Method::kSweep ||
         stage.sweep_cost.Of(rows) < ChooseWalk(stage.trees, stage.walk, rows).cost;
}

template <class Real>
template <class Visit>
void Schedule<Real>::ForEachPass(size_t rows, Visit visit) const {
  if (rows <= max_scanned_rows_) {
    return visit(Pass{Method::kScan, {0, walk_.trees.size()}, scan_cost_ * double(rows)});
  }
  // Consecutive stages that are walked make one pass, which converts the input once.
  TreeRange walked{0, 0};
  WalkWork work;
  const auto end_walk = [&] {
    if (walked.size() > 0) visit(ChooseWalk(walked, work, rows));
  };
  for (const Stage& stage : stages_) {
    if (stage.sweep && Sweeps(stage, rows)) {
      end_walk();
      visit(Pass{Method::kSweep, stage.trees, stage.sweep_cost.Of(rows), &*stage.sweep});
      walked = {stage.trees.last, stage.trees.last};
      work = {};
    } else {
      walked.last = stage.trees.last;
      work.Add(stage.walk);
    }
  }
  end_walk();
}

template <class Real>
void Schedule<Real>::Run(const Matrix& block, const Totals& totals,
                         const Executor& executor) const {
  ForEachPass(block.rows, [&](const Pass& pass) {
    const Team team{executor, TeamSize(pass.cost)};
    if (pass.sweep) return Sweep(*pass.sweep, block, totals, team);
    if (scan_ && pass.method == Method::kScan) return Scan(*scan_, block, totals, team);
    Walk(walk_, leaves_, pass.trees, OrderOf(pass.method), block, totals, team);
  });
}

template <class Real>
std::vector<Method> Schedule<Real>::MethodsFor(size_t rows) const {
  std::vector<Method> methods;
  ForEachPass(rows, [&](const Pass& pass) { methods.push_back(pass.method); });
  return methods;
}

template <class Real>
double Schedule<Real>::Cost(size_t rows) const {
  double cost = 0;
  ForEachPass(rows, [&](const Pass& pass) { cost += pass.cost; });
  return cost;
}

template class Schedule<float>;
template class Schedule<double>;

}  // namespace ortboost::trees
