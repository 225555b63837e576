// From the trees' totals to the outputs: average, base values, label and transform.
#pragma once

#include <limits>

#include "core/host_device.h"
#include "trees/model/forest.h"
#include "trees/model/matrix.h"

namespace ortboost::trees {

// The running total of each row and target. Under MIN and MAX, NaN stands for "no vote yet".
template <class Real>
struct Totals {
  Real* values;
  size_t row_stride, target_stride;

  ORTBOOST_HOST_DEVICE Real& At(size_t row, size_t target) const {
    return values[row * row_stride + target * target_stride];
  }
  Totals From(size_t row) const { return {&At(row, 0), row_stride, target_stride}; }
};

template <class Real>
ORTBOOST_HOST_DEVICE Real EmptyTotal(Aggregate aggregate) {
  const bool extreme = aggregate == Aggregate::kMin || aggregate == Aggregate::kMax;
  return extreme ? std::numeric_limits<Real>::quiet_NaN() : 0;
}

template <class Real>
ORTBOOST_HOST_DEVICE void AddVote(Aggregate aggregate, Real weight, Real& total) {
  if (aggregate == Aggregate::kMin) {
    if (!(total <= weight)) total = weight;
  } else if (aggregate == Aggregate::kMax) {
    if (!(total >= weight)) total = weight;
  } else {
    total += weight;
  }
}

class Finisher {
 public:
  explicit Finisher(const Forest& forest);

  // Writes the outputs' rows from `first` on. `totals` holds `rows` rows, and is used up.
  template <class Real>
  void Finish(Totals<Real> totals, size_t first, size_t rows, const Outputs& outputs) const;

  size_t columns() const { return columns_; }
  bool has_labels() const { return !labels_.empty(); }

 private:
  template <class Real>
  void Complete(Totals<Real> totals, size_t rows) const;
  template <class Real, class Score>
  void Write(Totals<Real> totals, size_t rows, Score* scores, int64_t* labels) const;

  std::vector<double> base_values_;
  std::vector<int64_t> labels_;
  size_t trees_, targets_, columns_;
  Aggregate aggregate_;
  Transform transform_;
  Head head_;
};

}  // namespace ortboost::trees
