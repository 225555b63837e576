#pragma once

#include "trees/kernels/common/keys.h"

namespace ortboost::trees {

// Gives each split a column in which NaN needs no cut of its own. A feature has two if its splits
// send NaN both ways, unless they all treat it as 0. Column 0 belongs to no split.
template <class Real>
class ColumnMap {
 public:
  ColumnMap(const Forest& forest, std::vector<Column<Real>>& columns)
      : nan_is_zero_(CountFeatures(forest), true), column_of_(2 * nan_is_zero_.size()) {
    CutMaker<Real> cuts(forest);
    for (const Split& split : forest.splits) {
      if (nan_is_zero_[split.feature]) nan_is_zero_[split.feature] = cuts.NeedsNoNanCut(split, 0);
    }
    for (const Split& split : forest.splits) column_of_[Slot(split)] = 1;

    // Adjacent features stay adjacent, which FillTile converts fastest.
    columns.push_back({0, kLowestKey<Real>});
    for (const bool high_nan : {false, true}) {
      for (uint32_t feature = 0; feature < nan_is_zero_.size(); ++feature) {
        uint32_t& column = column_of_[2 * feature + high_nan];
        if (!column) continue;
        column = columns.size();
        columns.push_back({feature, NanKey(feature, high_nan)});
      }
    }
  }

  uint32_t ColumnOf(const Split& split) const { return column_of_[Slot(split)]; }
  Key<Real> NanKey(const Split& split) const {
    return NanKey(split.feature, PrefersHighNan(split));
  }

 private:
  Key<Real> NanKey(uint32_t feature, bool high) const {
    return nan_is_zero_[feature] ? 0 : EndKey<Real>(high);
  }
  size_t Slot(const Split& split) const {
    return 2 * split.feature + (!nan_is_zero_[split.feature] && PrefersHighNan(split));
  }

  std::vector<bool> nan_is_zero_;
  std::vector<uint32_t> column_of_;
};

}  // namespace ortboost::trees
