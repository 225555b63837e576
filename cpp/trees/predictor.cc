#include "trees/predictor.h"

#include <optional>
#include <unordered_set>

#include "core/error.h"
#include "trees/costs.h"
#include "trees/oracle.h"
#include "trees/scratch.h"
#include "trees/tile.h"

namespace ortboost::trees {
namespace {

class OraclePredictor final : public Predictor {
 public:
  explicit OraclePredictor(const Forest& forest) : Predictor(forest), forest_(forest) {}

 private:
  void Predict(const Matrix& input, const Outputs& outputs, const Executor&) const override {
    PredictPlainly(forest_, input, outputs);
  }

  Forest forest_;
};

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
      tests_.insert(std::bit_cast<uint64_t>(split.operand) ^ split.feature);
      features_.insert(split.feature);
      stack.insert(stack.end(), {split.if_true, split.if_false});
    }
  }

  // A new sweep bins every feature again, which pays once the masks outgrow the cache.
  bool IsFull() const { return tests_.size() > std::max<size_t>(16384, 320 * features_.size()); }

 private:
  const Forest& forest_;
  std::unordered_set<uint64_t> tests_, features_;
};

template <class Real>
class PackedPredictor final : public Predictor {
 public:
  PackedPredictor(const Forest& forest, Method method)
      : Predictor(forest),
        method_(method),
        finisher_(forest),
        leaves_(forest),
        walk_(forest, leaves_) {
    for (size_t first = 0; first < forest.roots.size(); first = stages_.back().last_tree) {
      stages_.push_back(PlanStage(forest, first));
    }
    // Totals should stay in the cache while every tree passes over them.
    constexpr size_t kTotalsBytes = 4 << 20;
    max_block_rows_ = std::max(kSweepRows, walk_.TileRows());
    for (const Stage& stage : stages_) {
      if (stage.sweep) max_block_rows_ = kSweepRows;
    }
    const size_t totals_rows = kTotalsBytes / (leaves_.width * sizeof(Real));
    max_block_rows_ = std::min(max_block_rows_, totals_rows < 64 ? 1 : std::bit_floor(totals_rows));
  }

 private:
  // A run of trees that one kernel takes.
  struct Stage {
    size_t first_tree, last_tree;
    double walk_steps = 0;
    std::optional<SweepPlan<Real>> sweep = {};
    Cost sweep_cost = {};
  };

  bool MaySweep(size_t tree) const {
    const WalkTree& shape = walk_.trees[tree];
    if (shape.size.leaves > kMaxSweepLeaves) return false;
    if (method_ != Method::kAutomatic) return method_ == Method::kSweep;
    const Cost swept = SweptTreeCost(TreeForm::kLopsided, shape.size.leaves, leaves_);
    return swept.Of(kSweepRows) < WalkCost(WalkSteps(shape), 0, true).Of(kSweepRows);
  }

  Stage PlanStage(const Forest& forest, size_t first) const {
    Stage stage{first, first};
    const bool sweeps = MaySweep(first);
    TestCounter tests(forest);
    for (size_t& tree = stage.last_tree;
         tree < forest.roots.size() && MaySweep(tree) == sweeps && !tests.IsFull(); ++tree) {
      stage.walk_steps += WalkSteps(walk_.trees[tree]);
      if (sweeps) tests.Add(forest.roots[tree]);
    }
    if (!sweeps) return stage;
    stage.sweep_cost =
        SweepCost(stage.sweep.emplace(forest, leaves_, first, stage.last_tree), leaves_);
    if (!Sweeps(stage, kSweepRows)) stage.sweep.reset();
    return stage;
  }

  bool Sweeps(const Stage& stage, size_t rows) const {
    if (!stage.sweep || rows == 1) return false;
    const auto walk = [&](bool converts) {
      return WalkCost(stage.walk_steps, walk_.columns.size(), converts).Of(rows);
    };
    return method_ == Method::kSweep ||
           stage.sweep_cost.Of(rows) < std::min(walk(true), walk(false));
  }

  WalkTask PlanWalk(size_t first_tree, size_t last_tree, double steps, size_t rows) const {
    if (method_ >= Method::kWalkByRow) {
      const bool by_row = method_ == Method::kWalkByRow || method_ == Method::kWalkByRowUnconverted;
      return {first_tree, last_tree, by_row ? WalkOrder::kByRow : WalkOrder::kByTree,
              method_ < Method::kWalkByRowUnconverted};
    }
    // Whichever of rows and trees fills a group better. Converting for a walk by tree always does
    // a whole group.
    const bool by_row = rows < kGroupRows * 3 / 4 && rows < last_tree - first_tree;
    const size_t columns =
        walk_.columns.size() * (by_row || rows >= kGroupRows ? 1 : kGroupRows / rows);
    const bool converts =
        WalkCost(steps, columns, true).per_row < WalkCost(steps, columns, false).per_row;
    return {first_tree, last_tree, by_row ? WalkOrder::kByRow : WalkOrder::kByTree, converts};
  }

  void PredictBlock(const Matrix& block, size_t first_row, const Outputs& outputs) const {
    thread_local Scratch scratch;
    const Totals<Real> totals =
        leaves_.Clear(scratch.Reserve<Real>(leaves_.TotalsSize(block.rows)), block.rows);
    for (auto stage = stages_.begin(); stage != stages_.end();) {
      if (Sweeps(*stage, block.rows)) {
        Sweep(*(stage++)->sweep, leaves_, block, totals);
        continue;
      }
      const size_t first_tree = stage->first_tree;
      double steps = 0;
      for (; stage != stages_.end() && !Sweeps(*stage, block.rows); ++stage) {
        steps += stage->walk_steps;
      }
      Walk(walk_, leaves_, PlanWalk(first_tree, std::prev(stage)->last_tree, steps, block.rows),
           block, totals);
    }
    finisher_.Finish(totals, first_row, block.rows, outputs);
  }

  void Predict(const Matrix& input, const Outputs& outputs,
               const Executor& executor) const override {
    // Larger blocks are cheaper, but the pool needs enough of them to keep its threads level.
    size_t block_rows = max_block_rows_;
    while (block_rows > kSweepRows && input.rows < 8 * block_rows) block_rows /= 2;
    if (input.rows <= block_rows) return PredictBlock(input, 0, outputs);
    executor.ParallelFor((input.rows + block_rows - 1) / block_rows, [&](size_t block) {
      const size_t first = block * block_rows;
      PredictBlock(input.Rows(first, std::min(block_rows, input.rows - first)), first, outputs);
    });
  }

  Method method_;
  Finisher finisher_;
  LeafTable<Real> leaves_;
  WalkPlan<Real> walk_;
  std::vector<Stage> stages_;
  size_t max_block_rows_;
};

}  // namespace

std::unique_ptr<Predictor> Predictor::Create(const Forest& forest, DType input_type,
                                             Method method) {
  Require(input_type == DType::kFloat32 || input_type == DType::kFloat64 ||
              input_type == DType::kInt32 || input_type == DType::kInt64,
          "the input must be float32, float64, int32 or int64, not ", input_type);
  Require(!forest.is_double || input_type == DType::kFloat64,
          "the forest holds float64 numbers, so the input must be float64, not ", input_type);
  if (method == Method::kOracle) return std::make_unique<OraclePredictor>(forest);
  if (input_type == DType::kFloat64)
    return std::make_unique<PackedPredictor<double>>(forest, method);
  return std::make_unique<PackedPredictor<float>>(forest, method);
}

void Predictor::Run(const Matrix& input, const Outputs& outputs, const Executor& executor) const {
  Require(input.columns >= features_, "the trees read ", features_, " columns, but the input has ",
          input.columns);
  if (input.rows > 0) Predict(input, outputs, executor);
}

}  // namespace ortboost::trees
