#pragma once

#include <cstdint>
#include <utility>

#include "core/dtype.h"
#include "trees/model/head.h"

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

// The same outputs and request for the rows from `first` on.
inline std::pair<Outputs, Request> FromRow(size_t first, const Outputs& outputs,
                                           const Request& request, const HeadWidths& widths) {
  const auto advance = [first](auto* start, size_t per_row) {
    return start ? start + first * per_row : nullptr;
  };
  const size_t score_bytes =
      (request.wants_margins ? widths.margins : widths.scores) * SizeOf(outputs.score_type);
  return {{advance(static_cast<std::byte*>(outputs.scores), score_bytes), outputs.score_type,
           advance(outputs.labels, widths.labels)},
          {request.wants_margins, advance(request.offsets, widths.margins)}};
}

}  // namespace ortboost::trees
