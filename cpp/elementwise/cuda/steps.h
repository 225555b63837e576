// One step of an expression on one element, as a GPU computes it.
#pragma once

#include "cuda/elements.h"
#include "cuda/intrinsics.h"
#include "elementwise/formulas.h"

namespace ortboost::elementwise {

// These take a hundred instructions or more, too many to repeat for each of a thread's elements.
ORTBOOST_DEVICE_CALL float EvaluateLongStep(Opcode opcode, float x, float y) {
  if (opcode == Opcode::kPow) return Evaluate(Opcode::kPow, x, y);
  return opcode == Opcode::kSin ? Evaluate(Opcode::kSin, x) : Evaluate(Opcode::kCos, x);
}

template <Opcode kOpcode>
ORTBOOST_DEVICE float EvaluateOnGpu(float x, float y, float z) {
  if constexpr (kOpcode == Opcode::kRoundToFloat16) {
    return cuda::Widen(cuda::ToHalf(x));
  } else if constexpr (kOpcode == Opcode::kRoundToBFloat16) {
    return cuda::Widen(cuda::ToBFloat(x));
  } else if constexpr (kOpcode == Opcode::kRelu) {
    return cuda::MaxOrNan(x, 0);
  } else if constexpr (kOpcode == Opcode::kSigmoid) {
    // An exact division would take as many instructions as all the rest of the step.
    return cuda::FastReciprocal(1 + std::exp(-x));
  } else if constexpr (kOpcode == Opcode::kPow || kOpcode == Opcode::kSin ||
                       kOpcode == Opcode::kCos) {
    return EvaluateLongStep(kOpcode, x, y);
  } else {
    return Evaluate(kOpcode, x, y, z);
  }
}

}  // namespace ortboost::elementwise
