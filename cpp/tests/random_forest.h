// Seeded forests of every shape that the kernels tell apart, and rows that probe their splits.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "trees/model/onnx_head.h"

namespace ortboost::trees {

struct Recipe {
  enum Form {
    kRandom,    // Lopsided, with any number of leaves up to `leaves`.
    kLopsided,  // Each split divides its leaves at random.
    kComplete,
    kSymmetric,
    kChain,   // Each split has a leaf on one side.
    kOneHot,  // A chain that few values leave at each split, always on the same side.
    kShared,  // Some splits have several parents.
  };

  Form form = kRandom;
  size_t trees = 5, leaves = 20;  // For the complete and symmetric forms, a power of two.
  uint32_t features = 7, thresholds = 40;
  uint32_t outputs = 1, votes = 1;  // With one vote, each tree has its own output.
  Aggregate aggregate = Aggregate::kSum;
  bool averages = false;
  Precisions precisions = {};
  bool has_start_values = false, has_linear_leaves = false;
  bool all_modes = true;          // Otherwise LEQ, as exporters write.
  bool nan_is_zero = false;       // As in LightGBM.
  bool has_mixed_depths = false;  // Trees have all, a half, a quarter... of the leaves.
};

class ForestMaker {
 public:
  ForestMaker(const Recipe& recipe, uint32_t seed) : recipe_(recipe), random_(seed) {
    using Limits = std::numeric_limits<float>;
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    values_ = {0.0F, -0.0F, 1, 2, 3, kInfinity, -kInfinity, Limits::denorm_min(), Limits::max()};
    const bool wide = recipe.precisions.thresholds == Precision::kFloat64;
    while (values_.size() < recipe.thresholds) {
      values_.push_back(4 * Normal(wide));
      // No float32 lies between these two.
      if (wide && Below(4) == 0) values_.push_back(std::nextafter(values_.back(), 100));
    }
    forest_.outputs = recipe.outputs;
    forest_.aggregate = recipe.aggregate;
    forest_.precisions = recipe.precisions;
    head_.averages = recipe.averages;
    for (size_t i = 0; i < recipe.outputs; ++i) {
      head_.base_values.push_back(Normal());
      if (recipe.has_start_values) forest_.start_values.push_back(Weight());
    }
    for (tree_ = 0; tree_ < recipe.trees; ++tree_) {
      levels_.clear();
      size_t leaves = recipe.form == Recipe::kRandom ? 1 + Below(recipe.leaves) : recipe.leaves;
      if (recipe.has_mixed_depths) leaves >>= Below(std::bit_width(leaves));
      forest_.roots.push_back(Grow(leaves, 0));
    }
  }

  const Forest& forest() const { return forest_; }
  const OnnxHead& head() const { return head_; }
  Model model() const { return BuildModel(forest_, head_); }

  // Values on and next to thresholds, and NaN.
  template <class Value>
  std::vector<Value> Cells(size_t count) {
    std::vector<Value> cells(count);
    for (Value& cell : cells) {
      const double exact = values_[Below(values_.size())];
      if constexpr (std::is_integral_v<Value>) {
        cell = Value(std::clamp(exact, -1e9, 1e9)) + Value(Below(3)) - 1;
      } else {
        constexpr Value kFar = std::numeric_limits<Value>::infinity();
        const size_t kind = Below(16);
        cell = kind < 8 ? Value(exact) : std::nextafter(Value(exact), kind < 12 ? kFar : -kFar);
        if (kind == 0)
          cell = std::copysign(std::numeric_limits<Value>::quiet_NaN(), Value(Normal()));
      }
    }
    return cells;
  }

 private:
  size_t Below(size_t limit) { return random_() % limit; }
  double Normal(bool wide = false) {
    const double value = std::normal_distribution()(random_);
    return wide ? value : float(value);
  }
  double Weight() { return Normal(recipe_.precisions.sums == Precision::kFloat64); }

  NodeRef Leaf() {
    for (size_t i = 0; i < recipe_.votes; ++i) {
      const size_t output = recipe_.votes == 1                 ? tree_
                            : recipe_.votes == recipe_.outputs ? i
                                                               : random_();
      forest_.leaves.items.push_back({uint32_t(output % recipe_.outputs), Weight()});
    }
    if (recipe_.has_linear_leaves) {
      for (size_t terms = Below(3); terms > 0; --terms) {
        forest_.linear.terms.items.push_back({uint32_t(Below(recipe_.features)), Weight()});
      }
      forest_.linear.terms.Close();
      forest_.linear.fallbacks.push_back(Weight());
    }
    forest_.leaves.Close();
    return LeafRef(forest_.leaves.size() - 1);
  }

  Split Test() {
    Split split{{values_[Below(values_.size())]},
                uint32_t(Below(recipe_.features)),
                0,
                0,
                recipe_.all_modes ? Mode(Below(8)) : Mode::kLeq,
                Below(2) == 1};
    if (recipe_.nan_is_zero) split.missing_is_true = 0 <= split.threshold;
    if (recipe_.all_modes && Below(50) == 0) split.threshold = NAN;
    if (UsesSet(split.mode)) {
      std::vector<double> members(Below(6));
      for (double& member : members) member = values_[Below(values_.size())];
      std::ranges::sort(members);
      members.erase(std::unique(members.begin(), members.end()), members.end());
      split.set = forest_.AddSet(members);
    }
    return split;
  }

  NodeRef Grow(size_t leaves, size_t level) {
    if (leaves == 1) return Leaf();
    if (recipe_.form == Recipe::kShared && !forest_.splits.empty() && Below(4) == 0) {
      return NodeRef(Below(forest_.splits.size()));
    }
    if (level == levels_.size()) levels_.push_back(Test());
    Split split = recipe_.form == Recipe::kSymmetric ? levels_[level] : Test();
    size_t left = 1 + Below(leaves - 1);
    if (recipe_.form == Recipe::kChain) left = Below(2) ? 1 : leaves - 1;
    if (recipe_.form == Recipe::kComplete || recipe_.form == Recipe::kSymmetric) left = leaves / 2;
    if (recipe_.form == Recipe::kOneHot) {
      split.mode = Mode::kLeq;
      split.threshold = std::numeric_limits<float>::max();
      split.missing_is_true = true;
      left = leaves - 1;
    }
    split.if_true = Grow(left, level + 1);
    split.if_false = Grow(leaves - left, level + 1);
    forest_.splits.push_back(split);
    return NodeRef(forest_.splits.size() - 1);
  }

  Recipe recipe_;
  std::mt19937 random_;
  std::vector<double> values_;
  Forest forest_;
  OnnxHead head_;
  size_t tree_ = 0;
  std::vector<Split> levels_;
};

}  // namespace ortboost::trees
