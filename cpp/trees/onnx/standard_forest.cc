#include "trees/onnx/standard_forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "trees/model/onnx_head.h"

namespace ortboost::trees {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A test whose answer flips just above each bound.
struct Ranges {
  bool starts_true = false;
  std::vector<double> bounds = {};

  void FlipAbove(double bound) {
    if (!bounds.empty() && bounds.back() == bound) {
      bounds.pop_back();
    } else {
      bounds.push_back(bound);
    }
  }
  void FlipAt(double value) {
    if (value == -kInfinity) {
      starts_true = !starts_true;
    } else {
      FlipAbove(std::nextafter(value, -kInfinity));
    }
  }
};

Ranges RangesOf(const Forest& forest, const Split& split) {
  using enum Mode;
  const Mode mode = split.mode;
  if (!UsesSet(mode) && std::isnan(split.threshold)) return {mode == kNeq};
  Ranges ranges{mode == kLeq || mode == kLt || mode == kNeq};
  for (const double operand : forest.OperandsOf(split)) {
    if (mode != kLeq && mode != kGt && mode != kRanges) ranges.FlipAt(operand);
    if (mode != kLt && mode != kGte) ranges.FlipAbove(operand);
  }
  return ranges;
}

// A forest that grows from the leaves up.
class Builder {
 public:
  Builder(uint32_t outputs, bool is_float64) {
    forest_.outputs = outputs;
    if (is_float64) forest_.precisions.thresholds = Precision::kFloat64;
  }

  Forest& forest() { return forest_; }

  NodeRef AddLeaf(std::span<const Vote> votes) {
    forest_.leaves.Append(votes);
    return LeafRef(forest_.leaves.size() - 1);
  }
  NodeRef AddLeaf(uint32_t output, double weight) {
    const Vote vote{output, weight};
    return AddLeaf({&vote, 1});
  }
  NodeRef AddSplit(const Split& split) {
    Require(forest_.splits.size() < kMaxNodes, "the forest is too large for ONNX's operators");
    forest_.splits.push_back(split);
    return NodeRef(forest_.splits.size() - 1);
  }

  // Adds the tree that gives values[i] to a feature that is above i of the bounds.
  void AddStaircase(uint32_t feature, uint32_t output, std::span<const double> bounds,
                    std::span<const double> values) {
    const NodeRef numbers = Search(feature, output, bounds, values);
    const NodeRef missing = AddLeaf(output, kStandsForMissing);
    forest_.roots.push_back(AddSplit({{kInfinity}, feature, numbers, missing, Mode::kLeq, false}));
  }

  Model Finish() && { return BuildModel(std::move(forest_), {}); }

 private:
  NodeRef Search(uint32_t feature, uint32_t output, std::span<const double> bounds,
                 std::span<const double> values) {
    if (bounds.empty()) return AddLeaf(output, values[0]);
    const size_t half = bounds.size() / 2;
    const NodeRef low = Search(feature, output, bounds.first(half), values.first(half + 1));
    const NodeRef high =
        Search(feature, output, bounds.subspan(half + 1), values.subspan(half + 1));
    return AddSplit({{bounds[half]}, feature, low, high, Mode::kLeq, false});
  }

  Forest forest_;
};

// The intervals between all bounds of some splits on one feature, and their ranks.
class Ranking {
 public:
  Ranking(const Forest& forest, std::span<const uint32_t> splits) {
    for (const uint32_t index : splits) {
      const Ranges ranges = RangesOf(forest, forest.splits[index]);
      bounds_.insert(bounds_.end(), ranges.bounds.begin(), ranges.bounds.end());
    }
    std::ranges::sort(bounds_);
    bounds_.erase(std::unique(bounds_.begin(), bounds_.end()), bounds_.end());

    // Its running sum is the number of splits that treat an interval otherwise than NaN.
    std::vector<int64_t> changes(bounds_.size() + 1);
    for (const uint32_t index : splits) {
      const Ranges ranges = RangesOf(forest, forest.splits[index]);
      bool differs = ranges.starts_true != forest.splits[index].missing_is_true;
      changes[0] += differs;
      for (const double bound : ranges.bounds) {
        differs = !differs;
        changes[IntervalAbove(bound)] += differs ? 1 : -1;
      }
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    for (const int64_t differing : changes) {
      ranks_before_.push_back(count_);
      ranks_.push_back(differing > 0 ? double(count_++) : kStandsForMissing);
    }
    Require(count_ <= 1 << 24, "a feature has too many thresholds for ONNX's operators");
  }

  void AddTree(uint32_t feature, uint32_t output, Builder& builder) const {
    builder.AddStaircase(feature, output, bounds_, ranks_);
  }

  // The same test on the rank: a threshold if that is enough, and otherwise a set in `sets`.
  Split Translate(const Forest& forest, Split split, Forest& sets) const {
    const Ranges ranges = RangesOf(forest, split);
    Ranges flips{ranges.starts_true};  // At the ranks that the answer changes with.
    for (const double bound : ranges.bounds) {
      const size_t rank = ranks_before_[IntervalAbove(bound)];
      if (rank == 0) flips.starts_true = !flips.starts_true;
      if (rank > 0 && rank < count_) flips.FlipAbove(double(rank));
    }
    if (flips.bounds.size() <= 1) {
      split.mode = flips.starts_true ? Mode::kLt : Mode::kGte;
      split.threshold = flips.bounds.empty() ? double(count_) : flips.bounds[0];
      return split;
    }

    std::vector<double> sides[2];  // The ranks that fail, and those that pass.
    flips.bounds.push_back(double(count_));
    size_t rank = 0;
    for (bool passes = flips.starts_true; const double end : flips.bounds) {
      for (; rank < size_t(end); ++rank) sides[passes].push_back(double(rank));
      passes = !passes;
    }
    const bool lists_passing = sides[1].size() <= sides[0].size();
    if (!lists_passing) {
      std::swap(split.if_true, split.if_false);
      split.missing_is_true = !split.missing_is_true;
    }
    split.mode = Mode::kMember;
    split.set = sets.AddSet(sides[lists_passing]);
    return split;
  }

 private:
  size_t IntervalAbove(double bound) const {
    return std::ranges::upper_bound(bounds_, bound) - bounds_.begin();
  }

  std::vector<double> bounds_;
  std::vector<double> ranks_;         // For each interval.
  std::vector<size_t> ranks_before_;  // For each interval, how many lower ones have a rank.
  size_t count_ = 0;
};

// Makes the chosen splits of `forest` read ranks, from the feature `first_rank` on.
std::optional<Model> ReplaceByRanks(Forest& forest, bool replaces_all, uint32_t first_rank,
                                    bool is_float64) {
  std::map<uint32_t, std::vector<uint32_t>> splits_by_feature;
  for (uint32_t i = 0; i < forest.splits.size(); ++i) {
    const Split& split = forest.splits[i];
    if (replaces_all || split.mode == Mode::kRanges) splits_by_feature[split.feature].push_back(i);
  }
  if (splits_by_feature.empty()) return std::nullopt;
  Builder builder(uint32_t(splits_by_feature.size()), is_float64);
  for (uint32_t output = 0; const auto& [feature, splits] : splits_by_feature) {
    const Ranking ranking(forest, splits);
    ranking.AddTree(feature, output, builder);
    for (const uint32_t index : splits) {
      forest.splits[index] = ranking.Translate(forest, forest.splits[index], forest);
      forest.splits[index].feature = first_rank + output;
    }
    ++output;
  }
  return std::move(builder).Finish();
}

// Copies one tree, such that no split has two parents. `copy_leaf` may give nothing for a leaf
// without votes. Parts of the tree with only such leaves become `make_empty_leaf()`.
template <class CopyLeaf, class MakeEmptyLeaf>
std::optional<NodeRef> CopyTree(const Forest& forest, NodeRef root, Builder& builder,
                                CopyLeaf copy_leaf, MakeEmptyLeaf make_empty_leaf) {
  // Trees can be too deep for recursion. The flag says that a split's children have been copied.
  std::vector<std::pair<NodeRef, bool>> pending = {{root, false}};
  std::vector<std::optional<NodeRef>> copies;
  while (!pending.empty()) {
    const auto [node, has_children] = pending.back();
    pending.pop_back();
    if (IsLeaf(node)) {
      copies.push_back(copy_leaf(forest.leaves[LeafIndex(node)]));
      continue;
    }
    Split split = forest.splits[node];
    if (!has_children) {
      pending.insert(pending.end(),
                     {{node, true}, {split.if_false, false}, {split.if_true, false}});
      continue;
    }
    const std::optional<NodeRef> if_false = copies.back();
    copies.pop_back();
    std::optional<NodeRef>& if_true = copies.back();
    if (!if_true && !if_false) continue;
    split.if_true = if_true ? *if_true : make_empty_leaf();
    split.if_false = if_false ? *if_false : make_empty_leaf();
    if (UsesSet(split.mode)) split.set = builder.forest().AddSet(forest.SetOf(split));
    if_true = builder.AddSplit(split);
  }
  return copies[0];
}

std::vector<uint32_t> OutputsOfTree(const Forest& forest, NodeRef root) {
  std::vector<uint32_t> outputs;
  for (std::vector<NodeRef> pending = {root}; !pending.empty();) {
    const NodeRef node = pending.back();
    pending.pop_back();
    if (IsLeaf(node)) {
      for (const Vote& vote : forest.leaves[LeafIndex(node)]) outputs.push_back(vote.output);
      Require(outputs.size() <= kMaxVotes, "the forest is too large for ONNX's operators");
    } else {
      pending.insert(pending.end(), {forest.splits[node].if_true, forest.splits[node].if_false});
    }
  }
  std::ranges::sort(outputs);
  outputs.erase(std::unique(outputs.begin(), outputs.end()), outputs.end());
  return outputs;
}

void CopyForEachOutput(const Forest& forest, NodeRef root, Builder& builder) {
  for (const uint32_t output : OutputsOfTree(forest, root)) {
    const auto copy_leaf = [&](std::span<const Vote> votes) -> std::optional<NodeRef> {
      double weight = 0;
      for (const Vote& vote : votes) weight += vote.output == output ? vote.weight : 0;
      return weight == 0 ? std::nullopt : std::optional(builder.AddLeaf(output, weight));
    };
    const auto make_zero = [&] { return builder.AddLeaf(output, 0); };
    if (const auto copy = CopyTree(forest, root, builder, copy_leaf, make_zero)) {
      builder.forest().roots.push_back(*copy);
    }
  }
}

// Gives each coefficient an output of its own, and returns the (output, feature) of each. The test
// for a missing feature becomes a split above the leaf.
std::vector<std::pair<uint32_t, uint32_t>> MakeLeavesConstant(Forest& forest) {
  const LinearLeaves linear = std::exchange(forest.linear, {});
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> output_of_term;
  std::vector<std::pair<uint32_t, uint32_t>> terms;
  std::vector<NodeRef> replacements;
  const size_t old_splits = forest.splits.size();
  const auto add_leaf = [&](std::span<const Vote> votes) {
    forest.leaves.Append(votes);
    return LeafRef(forest.leaves.size() - 1);
  };
  for (size_t leaf = 0; leaf < linear.fallbacks.size(); ++leaf) {
    NodeRef& node = replacements.emplace_back(LeafRef(leaf));
    if (linear.terms[leaf].empty()) continue;
    std::vector<Vote> votes = {forest.leaves[leaf][0]};
    const Vote fallback{votes[0].output, linear.fallbacks[leaf]};
    for (const auto& [feature, coefficient] : linear.terms[leaf]) {
      const auto [found, is_new] =
          output_of_term.try_emplace({fallback.output, feature}, forest.outputs + terms.size());
      if (is_new) terms.push_back(found->first);
      votes.push_back({found->second, coefficient});
    }
    node = add_leaf(votes);
    const NodeRef if_missing = add_leaf({&fallback, 1});
    for (const LinearLeaves::Term& term : linear.terms[leaf]) {
      forest.splits.push_back({{kInfinity}, term.feature, node, if_missing, Mode::kLeq, false});
      node = NodeRef(forest.splits.size() - 1);
    }
  }
  const auto replace = [&](NodeRef& node) {
    if (IsLeaf(node) && !replacements.empty()) node = replacements[LeafIndex(node)];
  };
  std::ranges::for_each(forest.roots, replace);
  for (Split& split : std::span(forest.splits).first(old_splits)) {
    replace(split.if_true);
    replace(split.if_false);
  }
  forest.outputs += terms.size();
  return terms;
}

}  // namespace

StandardForest ToStandard(const Forest& source, bool input_is_float64, size_t features,
                          bool one_vote_per_leaf) {
  StandardForest result;
  result.rounds_input = !source.ComparesInFloat64(input_is_float64);
  result.sums_in_float64 = source.SumsInFloat64(input_is_float64);
  result.reads_float64 = result.sums_in_float64 || !result.rounds_input ||
                         source.precisions.thresholds == Precision::kFloat64;
  Forest forest = source;
  result.terms = MakeLeavesConstant(forest);
  const bool reads_only_ranks = result.reads_float64 && !result.sums_in_float64;
  result.ranks = ReplaceByRanks(forest, reads_only_ranks, reads_only_ranks ? 0 : uint32_t(features),
                                result.reads_float64);

  Builder builder(forest.outputs, result.sums_in_float64);
  builder.forest().aggregate = forest.aggregate;
  std::vector<NodeRef>& roots = builder.forest().roots;
  // ONNX adds its base values last, which would round otherwise.
  for (uint32_t output = 0; output < forest.start_values.size(); ++output) {
    roots.push_back(builder.AddLeaf(output, forest.start_values[output]));
  }
  for (const NodeRef root : forest.roots) {
    if (one_vote_per_leaf && forest.aggregate == Aggregate::kSum) {
      CopyForEachOutput(forest, root, builder);
      continue;
    }
    const auto copy_leaf = [&](std::span<const Vote> votes) { return builder.AddLeaf(votes); };
    roots.push_back(CopyTree(forest, root, builder, copy_leaf, [] { return 0; }).value_or(0));
  }
  if (roots.empty()) roots.push_back(builder.AddLeaf(0, 0));
  result.totals = std::move(builder).Finish();
  return result;
}

Model CodeOfCategory(std::span<const double> categories, double unknown_code) {
  std::map<double, size_t> codes;
  for (size_t code = 0; code < categories.size(); ++code) codes[categories[code]] = code;
  std::vector<double> bounds, values;
  for (const auto& [category, code] : codes) {
    const double below = std::nextafter(category, -kInfinity);
    if (category > -kInfinity && (bounds.empty() || bounds.back() < below)) {
      bounds.push_back(below);
      values.push_back(unknown_code);
    }
    bounds.push_back(category);
    values.push_back(double(code));
  }
  values.push_back(unknown_code);
  Builder builder(1, /*is_float64=*/true);
  builder.AddStaircase(0, 0, bounds, values);
  return std::move(builder).Finish();
}

}  // namespace ortboost::trees
