// What reaching a leaf adds to the totals.
#pragma once

#include "trees/kernels/common/keys.h"
#include "trees/predict/finish.h"

namespace ortboost::trees {

// The kernels name a leaf by a token, whose meaning depends on the layout.
template <class Real>
using Token = UnsignedKey<Real>;

template <class Real>
struct LeafTable {
  enum Layout {
    // Each tree adds to one target. A token is the bits of the weight; totals are target-major.
    kScalar,
    // A token is the offset of a row of `dense`; totals are row-major, with rows as long.
    kDense,
    // Anything else: thousands of targets, repeated votes, MIN and MAX. A token indexes `votes`.
    kVotes,
  };
  static constexpr size_t kDenseMultiple = 4;

  explicit LeafTable(const Forest& forest);

  Token<Real> TokenOf(const Forest& forest, NodeRef leaf) const;
  bool HasFloatWeights() const { return layout == kScalar && std::is_same_v<Real, float>; }

  // Totals with no vote yet, for `rows` rows, in `memory` of TotalsSize(rows) elements.
  Totals<Real> Clear(Real* memory, size_t rows) const;
  size_t TotalsSize(size_t rows) const;

  // One tree's leaves for rows 0 to count - 1.
  void AddRows(size_t tree, const Token<Real>* tokens, size_t count, Totals<Real> totals) const;
  // One row's leaves in `count` trees from `first` on.
  void AddTrees(size_t first, const Token<Real>* tokens, size_t count, Totals<Real> row) const;

  Layout layout = kVotes;
  Aggregate aggregate;
  size_t width;  // Totals per row.
  std::vector<uint32_t> tree_targets;
  std::vector<Real> dense;
  Lists<Vote> votes;
};

}  // namespace ortboost::trees
