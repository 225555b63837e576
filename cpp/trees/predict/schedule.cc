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

}  // namespace

template <class Real>
Schedule<Real>::Schedule(const Forest& forest, const LeafTable& leaves, Method method)
    : leaves_(leaves),
      method_(method),
      walk_(forest, leaves),
      max_rows_(std::max(kSweepRows, walk_.tile_rows)) {
  for (size_t first = 0; first < forest.roots.size(); first = stages_.back().last_tree) {
    stages_.push_back(PlanStage(forest, first));
    if (stages_.back().sweep) max_rows_ = kSweepRows;
  }
  PlanScan(forest);
}

template <class Real>
bool Schedule<Real>::MaySweep(size_t tree) const {
  const WalkTree& shape = walk_.trees[tree];
  if (shape.size.leaves > kMaxSweepLeaves) return false;
  if (method_ != Method::kAutomatic) return method_ == Method::kSweep;
  return SweptTreeCost(TreeForm::kLopsided, shape.size.leaves, leaves_).Of(kSweepRows) <
         WalkCost(WalkSteps(shape), 0, WalkOrder::kByTree, true).Of(kSweepRows);
}

template <class Real>
auto Schedule<Real>::PlanStage(const Forest& forest, size_t first) const -> Stage {
  Stage stage{first, first};
  std::optional<TestCounter> tests;
  if (MaySweep(first)) tests.emplace(forest);
  for (size_t& tree = stage.last_tree; tree < forest.roots.size(); ++tree) {
    if (MaySweep(tree) != tests.has_value() || (tests && tests->IsFull())) break;
    stage.walk_steps += WalkSteps(walk_.trees[tree]);
    if (tests) tests->Add(forest.roots[tree]);
  }
  if (!tests) return stage;
  stage.sweep_cost =
      SweepCost(stage.sweep.emplace(forest, leaves_, first, stage.last_tree), leaves_);
  if (!Sweeps(stage, kSweepRows)) stage.sweep.reset();
  return stage;
}

template <class Real>
void Schedule<Real>::PlanScan(const Forest& forest) {
  if (method_ != Method::kScan && (method_ != Method::kAutomatic || !ScanHasShuffles())) return;
  std::vector<Subtree> sizes(walk_.trees.size());
  std::ranges::transform(walk_.trees, sizes.begin(), &WalkTree::size);
  scan_ = ScanPlan<Real>::From(forest, leaves_, sizes);
  if (!scan_) return;
  const auto wins = [&, scan = ScanCost(*scan_)](size_t rows) {
    double others = 0;
    for (const Stage& stage : stages_) {
      others += Sweeps(stage, rows) ? stage.sweep_cost.Of(rows) : CostOfWalk(stage, rows);
    }
    return method_ == Method::kScan || scan.Of(rows) < others;
  };
  while (max_scanned_rows_ < max_rows_ && wins(max_scanned_rows_ + 1)) ++max_scanned_rows_;
  if (max_scanned_rows_ == 0) scan_.reset();
}

template <class Real>
WalkTask Schedule<Real>::PlanWalk(const Stage& stage, size_t rows) const {
  WalkTask task{stage.first_tree, stage.last_tree, WalkOrder::kByTree, true};
  if (method_ >= Method::kWalkByRow) {
    const bool by_row = method_ == Method::kWalkByRow || method_ == Method::kWalkByRowUnconverted;
    if (by_row) task.order = WalkOrder::kByRow;
    task.converts = method_ < Method::kWalkByRowUnconverted;
    return task;
  }
  // Whichever of rows and trees fills a group better.
  const bool by_row = rows < kGroupRows * 3 / 4 && rows < stage.last_tree - stage.first_tree;
  if (by_row) task.order = WalkOrder::kByRow;
  // A tile is always a whole group.
  const size_t keys = walk_.columns.size() * (by_row ? 1 : TileSize(rows, 1) / rows);
  const auto cost = [&](bool converts) {
    return WalkCost(stage.walk_steps, keys, task.order, converts).per_row;
  };
  task.converts = cost(true) < cost(false);
  return task;
}

template <class Real>
double Schedule<Real>::CostOfWalk(const Stage& stage, size_t rows) const {
  const WalkTask task = PlanWalk(stage, rows);
  return WalkCost(stage.walk_steps, walk_.columns.size(), task.order, task.converts).Of(rows);
}

template <class Real>
bool Schedule<Real>::Sweeps(const Stage& stage, size_t rows) const {
  if (!stage.sweep || rows == 1) return false;
  return method_ == Method::kSweep || stage.sweep_cost.Of(rows) < CostOfWalk(stage, rows);
}

template <class Real>
void Schedule<Real>::Run(const Matrix& block, const Totals& totals) const {
  if (scan_ && block.rows <= max_scanned_rows_) return Scan(*scan_, leaves_, block, totals);
  // Stages that are walked in a row share one conversion of the input.
  Stage walked{0, 0};
  const auto walk = [&] {
    if (walked.last_tree > walked.first_tree)
      Walk(walk_, leaves_, PlanWalk(walked, block.rows), block, totals);
  };
  for (const Stage& stage : stages_) {
    if (stage.sweep && Sweeps(stage, block.rows)) {
      walk();
      Sweep(*stage.sweep, leaves_, block, totals);
      walked = {stage.last_tree, stage.last_tree};
    } else {
      walked.last_tree = stage.last_tree;
      walked.walk_steps += stage.walk_steps;
    }
  }
  walk();
}

template class Schedule<float>;
template class Schedule<double>;

}  // namespace ortboost::trees
