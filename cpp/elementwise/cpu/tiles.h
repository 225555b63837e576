// Feeding broadcast and transposed tensors to the machine.
#pragma once

#include "core/broadcast.h"
#include "core/executor.h"
#include "elementwise/program.h"

namespace ortboost::elementwise {

struct StridedTensor {
  std::byte* data;
  StridedLayout layout;
};

// Runs a program over `count` positions. `tensors` has an entry for each of the program's.
void RunProgram(const Program& program, const StridedTensor* tensors, size_t count,
                const Executor& executor);

}  // namespace ortboost::elementwise
