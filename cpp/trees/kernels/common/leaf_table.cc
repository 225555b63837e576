#include "trees/kernels/common/leaf_table.h"

#include <algorithm>
#include <array>

namespace ortboost::trees {
namespace {

// The sweep adds to whole groups of this many rows.
constexpr size_t kRowMultiple = 64;

// The one target of each tree, or nothing if some tree has several. A weight of zero changes no
// sum, so it does not count.
std::vector<uint32_t> SoleTargets(const Forest& forest) {
  constexpr uint32_t kNone = UINT32_MAX, kSeveral = UINT32_MAX - 1;
  std::vector<uint32_t> below(forest.splits.size());
  const auto target = [&](NodeRef node) {
    if (!IsLeaf(node)) return below[node];
    uint32_t found = kNone;
    for (const Vote& vote : forest.leaves[LeafIndex(node)]) {
      if (vote.weight != 0) found = found == kNone ? vote.target : kSeveral;
    }
    return found;
  };
  for (size_t i = 0; i < below.size(); ++i) {
    const uint32_t a = target(forest.splits[i].if_true), b = target(forest.splits[i].if_false);
    below[i] = a == kNone || b == kNone || a == b ? std::min(a, b) : kSeveral;
    if (below[i] == kSeveral) return {};
  }
  std::vector<uint32_t> targets;
  for (const NodeRef root : forest.roots) {
    const uint32_t sole = target(root);
    if (sole == kSeveral) return {};
    targets.push_back(sole == kNone ? 0 : sole);
  }
  return targets;
}

// Empty if rows of `width` weights would be mostly zeros, or could not hold a leaf's votes.
template <class Real>
std::vector<Real> DenseRows(const Forest& forest, size_t width) {
  const size_t size = forest.leaves.size() * width;
  if (size > 32 * forest.leaves.items.size() || size > kMaxVotes) return {};
  std::vector<Real> dense(size);
  for (size_t leaf = 0; leaf < forest.leaves.size(); ++leaf) {
    for (const Vote& vote : forest.leaves[leaf]) {
      Real& weight = dense[leaf * width + vote.target];
      if (weight != 0) return {};
      weight = static_cast<Real>(vote.weight);
    }
  }
  return dense;
}

// Adds kCount weights from each leaf. Copies tell the compiler that nothing overlaps, so it uses
// whole vectors.
template <size_t kCount, class Real>
void AddSlices(const Real* weights, const Token<Real>* tokens, size_t count, Real* totals,
               size_t totals_stride) {
  for (size_t i = 0; i < count; ++i, totals += totals_stride) {
    const Real* leaf = weights + tokens[i];
    Real sums[kCount];
    for (size_t k = 0; k < kCount; ++k) sums[k] = totals[k] + leaf[k];
    for (size_t k = 0; k < kCount; ++k) totals[k] = sums[k];
  }
}

template <class Real>
void AddLeaves(const LeafTable<Real>& table, const Token<Real>* tokens, size_t count, Real* totals,
               size_t totals_stride) {
  if (table.layout == LeafTable<Real>::kVotes) {
    for (size_t i = 0; i < count; ++i, totals += totals_stride) {
      for (const Vote& vote : table.votes[tokens[i]]) {
        AddVote(table.aggregate, static_cast<Real>(vote.weight), totals[vote.target]);
      }
    }
    return;
  }
  constexpr size_t kStep = LeafTable<Real>::kDenseMultiple;
  static constexpr std::array kBySteps = {AddSlices<kStep, Real>, AddSlices<2 * kStep, Real>,
                                          AddSlices<3 * kStep, Real>, AddSlices<4 * kStep, Real>};
  for (size_t first = 0; first < table.width; first += kBySteps.size() * kStep) {
    const size_t steps = std::min(kBySteps.size(), (table.width - first) / kStep);
    kBySteps[steps - 1](&table.dense[first], tokens, count, totals + first, totals_stride);
  }
}

}  // namespace

template <class Real>
LeafTable<Real>::LeafTable(const Forest& forest)
    : aggregate(forest.aggregate), width(forest.targets) {
  if (forest.Sums()) {
    tree_targets = SoleTargets(forest);
    if (!tree_targets.empty()) {
      layout = kScalar;
      return;
    }
    const size_t padded = (width + kDenseMultiple - 1) / kDenseMultiple * kDenseMultiple;
    dense = DenseRows<Real>(forest, padded);
    if (!dense.empty()) {
      layout = kDense;
      width = padded;
      return;
    }
  }
  votes = forest.leaves;
}

template <class Real>
Token<Real> LeafTable<Real>::TokenOf(const Forest& forest, NodeRef leaf) const {
  if (layout != kScalar) return LeafIndex(leaf) * (layout == kDense ? width : 1);
  Real weight = 0;
  for (const Vote& vote : forest.leaves[LeafIndex(leaf)]) weight += static_cast<Real>(vote.weight);
  return std::bit_cast<Token<Real>>(weight);
}

template <class Real>
size_t LeafTable<Real>::TotalsSize(size_t rows) const {
  const bool padded = layout == kScalar && rows > 1;
  return width * (padded ? (rows + kRowMultiple - 1) / kRowMultiple * kRowMultiple : rows);
}

template <class Real>
Totals<Real> LeafTable<Real>::Clear(Real* memory, size_t rows) const {
  const size_t size = TotalsSize(rows);
  std::fill_n(memory, size, EmptyTotal<Real>(aggregate));
  if (layout == kScalar) return {memory, 1, size / width};
  return {memory, width, 1};
}

template <class Real>
void LeafTable<Real>::AddRows(size_t tree, const Token<Real>* tokens, size_t count,
                              Totals<Real> totals) const {
  if (layout != kScalar) return AddLeaves(*this, tokens, count, totals.values, width);
  Real* sums = &totals.At(0, tree_targets[tree]);
  for (size_t row = 0; row < count; ++row) sums[row] += std::bit_cast<Real>(tokens[row]);
}

template <class Real>
void LeafTable<Real>::AddTrees(size_t first, const Token<Real>* tokens, size_t count,
                               Totals<Real> row) const {
  if (layout != kScalar) return AddLeaves(*this, tokens, count, row.values, 0);
  if (width == 1) {
    Real sum = *row.values;
    for (size_t i = 0; i < count; ++i) sum += std::bit_cast<Real>(tokens[i]);
    *row.values = sum;
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    row.At(0, tree_targets[first + i]) += std::bit_cast<Real>(tokens[i]);
  }
}

template struct LeafTable<float>;
template struct LeafTable<double>;

}  // namespace ortboost::trees
