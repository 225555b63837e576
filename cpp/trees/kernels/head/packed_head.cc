#include "trees/kernels/head/packed_head.h"

namespace ortboost::trees {

PackedHead::PackedHead(const Head& head, bool input_is_float64) {
  const Precision of_input = input_is_float64 ? Precision::kFloat64 : Precision::kFloat32;
  uint32_t label_columns = 0;
  for (const Step& step : head.steps) {
    steps.push_back({.operation = step.operation,
                     .precision = step.precision == Precision::kOfInput ? of_input : step.precision,
                     .first = step.first,
                     .count = step.count,
                     .first_number = uint32_t(numbers.size()),
                     .number_count = uint32_t(step.numbers.size()),
                     .first_integer = uint32_t(integers.size()),
                     .label_column = label_columns});
    numbers.insert(numbers.end(), step.numbers.begin(), step.numbers.end());
    integers.insert(integers.end(), step.integers.begin(), step.integers.end());
    if (GivesLabel(step.operation)) {
      ++label_columns;
      label_steps = steps.size();
    }
  }
}

}  // namespace ortboost::trees
