#pragma once

#include <cstddef>

namespace ortboost::trees {

// The cycles that a kernel is expected to take for a block of rows. They were measured on Zen 3
// with AVX2 by benchmarks/trees/methods.py, and checked on Ice Lake with AVX-512. Only ratios
// matter.
struct Cost {
  double fixed = 0, per_row = 0;

  double Of(size_t rows) const { return fixed + per_row * double(rows); }
};

}  // namespace ortboost::trees
