// The walk and the scan read features through columns of keys. In a column, NaN has one fixed key.
// A split on a threshold needs no cut for NaN if that key lies on the side where NaN should go. So
// a feature gets two columns if its splits send NaN both ways: one with NaN lowest, and one with
// NaN highest. If all of its splits treat NaN as they treat 0, it gets one, where NaN is 0.
#pragma once

#include "trees/kernels/common/keys.h"

namespace ortboost::trees {

template <class Real>
class ColumnMap {
 public:
  explicit ColumnMap(const Forest& forest) {
    ListFeatures(forest);
    CutMaker<Real> cuts(forest);
    for (const Split& split : forest.splits) {
      Use& use = uses_[PlaceOf(split.feature)];
      if (use.nan_is_zero) use.nan_is_zero = cuts.NeedsNoNanCut(split, 0);
      use.columns[PrefersHighNan(split)] = kWanted;
    }
    // Adjacent features stay adjacent, which FillTile converts fastest.
    for (const bool high_nan : {false, true}) {
      for (size_t place = 0; place < uses_.size(); ++place) AddColumn(place, high_nan);
    }
  }

  // Column 0 belongs to no split.
  const std::vector<Column<Real>>& columns() const { return columns_; }

  uint32_t ColumnOf(const Split& split) const {
    return uses_[PlaceOf(split.feature)].columns[PrefersHighNan(split)];
  }

 private:
  static constexpr uint32_t kWanted = UINT32_MAX;

  struct Use {
    uint32_t columns[2] = {};  // For splits that want NaN low, and high. 0 if there are none.
    bool nan_is_zero = true;
  };

  // A feature's place in `uses_` is its own number, unless that would leave most places empty.
  void ListFeatures(const Forest& forest) {
    const size_t count = CountFeatures(forest);
    if (count <= 16 * forest.splits.size()) return uses_.resize(count);
    for (const Split& split : forest.splits) sparse_features_.push_back(split.feature);
    SortUnique(sparse_features_);
    uses_.resize(sparse_features_.size());
  }

  size_t PlaceOf(uint32_t feature) const {
    return sparse_features_.empty() ? feature : PositionOf<uint32_t>(sparse_features_, feature);
  }

  void AddColumn(size_t place, bool high_nan) {
    Use& use = uses_[place];
    const uint32_t feature = sparse_features_.empty() ? place : sparse_features_[place];
    const auto column = static_cast<uint32_t>(columns_.size());
    if (use.nan_is_zero && (use.columns[0] == kWanted || use.columns[1] == kWanted)) {
      use.columns[0] = use.columns[1] = column;
      columns_.push_back({feature, 0});
    } else if (use.columns[high_nan] == kWanted) {
      use.columns[high_nan] = column;
      columns_.push_back({feature, EndKey<Real>(high_nan)});
    }
  }

  std::vector<uint32_t> sparse_features_;
  std::vector<Use> uses_;
  std::vector<Column<Real>> columns_ = {{0, kLowestKey<Real>}};
};

}  // namespace ortboost::trees
