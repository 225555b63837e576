#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace ortboost::trees {

// Where a prediction goes. Both arrays are row-major, and as wide as the model's HeadWidths say. On
// a CPU, either may be null if it is not wanted.
struct Outputs {
  void* scores;
  DType score_type;  // float32 or float64
  int64_t* labels;
};

// What only some callers ask for.
struct Request {
  bool wants_margins = false;  // They then take the place of the scores.
  // Null, or for each row a number for each margin. Head says what becomes of them.
  const double* offsets = nullptr;
};

}  // namespace ortboost::trees
