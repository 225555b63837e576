// A head's steps in three flat arrays, which can be copied to a GPU as they are.
#pragma once

#include "trees/model/head.h"

namespace ortboost::trees {

struct PackedStep {
  Operation operation;
  Precision precision;  // Never kOfInput.
  uint32_t first, count;
  uint32_t first_number, number_count, first_integer;
  uint32_t label_column;  // For a step that gives labels.
};

// Pointers into the memory of whichever device runs the steps.
struct HeadView {
  const PackedStep* steps;
  const double* numbers;
  const int64_t* integers;
};

struct PackedHead {
  PackedHead(const Head& head, bool input_is_float64);

  HeadView view() const { return {steps.data(), numbers.data(), integers.data()}; }

  std::vector<PackedStep> steps;
  std::vector<double> numbers;
  std::vector<int64_t> integers;
  size_t label_steps = 0;  // All labels are known after this many steps.
};

}  // namespace ortboost::trees
