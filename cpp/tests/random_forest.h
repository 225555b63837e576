// Seeded forests of every shape that the kernels tell apart, and rows that probe their splits.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "trees/model/forest.h"

namespace ortboost::trees {

struct Recipe {
  enum Form { kRandom, kComplete, kSymmetric, kChain, kShared };

  Form form = kRandom;
  size_t trees = 5, leaves = 20;  // For the complete and symmetric forms, a power of two.
  uint32_t features = 7, thresholds = 40;
  uint32_t targets = 1, votes = 1;  // With one vote, each tree has its own target.
  Aggregate aggregate = Aggregate::kSum;
  bool all_modes = true;     // Otherwise LEQ, as exporters write.
  bool nan_is_zero = false;  // As in LightGBM.
};

class ForestMaker {
 public:
  ForestMaker(const Recipe& recipe, uint32_t seed) : recipe_(recipe), random_(seed) {
    using Limits = std::numeric_limits<float>;
    values_ = {
        0.0F,         -0.0F, 1, 2, 3, Limits::infinity(), -Limits::infinity(), Limits::denorm_min(),
        Limits::max()};
    while (values_.size() < recipe.thresholds) values_.push_back(4 * Normal());
    forest_.targets = recipe.targets;
    forest_.aggregate = recipe.aggregate;
    for (size_t i = 0; i < recipe.targets; ++i) forest_.base_values.push_back(Normal());
    for (tree_ = 0; tree_ < recipe.trees; ++tree_) {
      levels_.clear();
      forest_.roots.push_back(
          Grow(recipe.form == Recipe::kRandom ? 1 + Below(recipe.leaves) : recipe.leaves, 0));
    }
    Validate(forest_);
  }

  const Forest& forest() const { return forest_; }

  // Values on and next to thresholds, and NaN.
  template <class Value>
  std::vector<Value> Cells(size_t count) {
    std::vector<Value> cells(count);
    for (Value& cell : cells) {
      const float exact = values_[Below(values_.size())];
      if constexpr (std::is_integral_v<Value>) {
        cell = Value(std::clamp(exact, -1e9F, 1e9F)) + Value(Below(3)) - 1;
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
  float Normal() { return std::normal_distribution<float>()(random_); }

  NodeRef Leaf() {
    for (size_t i = 0; i < recipe_.votes; ++i) {
      const size_t target = recipe_.votes == 1                 ? tree_
                            : recipe_.votes == recipe_.targets ? i
                                                               : random_();
      forest_.leaves.items.push_back({uint32_t(target % recipe_.targets), Normal()});
    }
    forest_.leaves.Close();
    return LeafRef(forest_.leaves.size() - 1);
  }

  Split Test() {
    Split split{values_[Below(values_.size())],
                uint32_t(Below(recipe_.features)),
                0,
                0,
                recipe_.all_modes ? Mode(Below(7)) : Mode::kLeq,
                Below(2) == 1};
    if (recipe_.nan_is_zero) split.missing_is_true = 0 <= split.operand;
    if (recipe_.all_modes && Below(50) == 0) split.operand = NAN;
    if (split.mode == Mode::kMember) {
      std::vector<double> members(Below(6));
      for (double& member : members) member = values_[Below(values_.size())];
      std::ranges::sort(members);
      members.erase(std::unique(members.begin(), members.end()), members.end());
      forest_.sets.Append(members);
      split.operand = double(forest_.sets.size() - 1);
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
    split.if_true = Grow(left, level + 1);
    split.if_false = Grow(leaves - left, level + 1);
    forest_.splits.push_back(split);
    return NodeRef(forest_.splits.size() - 1);
  }

  Recipe recipe_;
  std::mt19937 random_;
  std::vector<float> values_;
  Forest forest_;
  size_t tree_ = 0;
  std::vector<Split> levels_;
};

}  // namespace ortboost::trees
