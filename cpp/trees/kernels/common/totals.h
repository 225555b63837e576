#pragma once

#include <cmath>
#include <limits>

#include "core/host_device.h"
#include "trees/model/forest.h"
#include "trees/model/matrix.h"

namespace ortboost::trees {

// The running total of each row and output. They are float32 or float64, as the forest's LeafTable
// says. Only that class and its like add to them, so the kernels are compiled once for both.
struct Totals {
  void* values;
  size_t row_stride, output_stride;
  const Matrix* features;  // Of the same rows. Linear leaves read them.
  size_t first_row = 0;

  template <class Sum>
  ORTBOOST_HOST_DEVICE Sum& At(size_t row, size_t output) const {
    return static_cast<Sum*>(values)[(first_row + row) * row_stride + output * output_stride];
  }
  Totals From(size_t row) const {
    return {values, row_stride, output_stride, features, first_row + row};
  }
};

// A minimum or maximum is NaN until it gets a vote, and counts as 0 if it never gets one.
template <class Sum>
ORTBOOST_HOST_DEVICE Sum EmptyTotal(Aggregate aggregate) {
  return aggregate == Aggregate::kSum ? 0 : std::numeric_limits<Sum>::quiet_NaN();
}

template <class Sum>
ORTBOOST_HOST_DEVICE Sum FinalTotal(Aggregate aggregate, Sum total) {
  return aggregate != Aggregate::kSum && std::isnan(total) ? 0 : total;
}

template <class Sum>
ORTBOOST_HOST_DEVICE void AddVote(Aggregate aggregate, Sum weight, Sum& total) {
  if (aggregate == Aggregate::kMin) {
    if (!(total <= weight)) total = weight;
  } else if (aggregate == Aggregate::kMax) {
    if (!(total >= weight)) total = weight;
  } else {
    total += weight;
  }
}

}  // namespace ortboost::trees
