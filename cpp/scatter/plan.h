// The checks, shapes and formulas of a scatter into zeros, on any device.
#pragma once

#include <cmath>

#include "core/host_device.h"
#include "core/operator.h"

namespace ortboost::scatter {

enum class Reduction { kAdd, kMul, kMin, kMax, kNone };

template <Reduction kReduction>
ORTBOOST_HOST_DEVICE float Combine(float held, float update) {
  if (kReduction == Reduction::kAdd) return held + update;
  if (kReduction == Reduction::kMul) return held * update;
  if (kReduction == Reduction::kMin) return held < update || std::isnan(held) ? held : update;
  if (kReduction == Reduction::kMax) return held > update || std::isnan(held) ? held : update;
  return update;
}

// The position that an index names on an axis of `size`, or -1 if it is out of range.
ORTBOOST_HOST_DEVICE inline int64_t ResolveIndex(int64_t index, int64_t size) {
  if (index < -size || index >= size) return -1;
  return index < 0 ? index + size : index;
}

struct Options {
  Reduction reduction;
  // The index to skip. Only MaskedScatterNDOfShape has one.
  std::optional<int64_t> masked_value;
};

Options ReadOptions(const Attributes& attributes, bool is_masked);

// The output is a matrix: each tuple of `depth` indices names one of its rows, and each update is a
// row.
struct Plan {
  Shape shape;
  size_t depth;
  size_t row_count;
  size_t row_size;
  size_t update_count;
};

Plan MakePlan(const Options& options, const TensorView& shape, const Shape& indices,
              const Shape& updates);

}  // namespace ortboost::scatter
