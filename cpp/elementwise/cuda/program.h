// An expression, compiled for the GPU. A thread keeps the latest result in registers. It reads the
// inputs from shared memory, where it also saves the results that it needs later, in slots.
#pragma once

#include "elementwise/expression.h"

namespace ortboost::elementwise {

struct CudaOperand {
  enum Place : uint8_t { kNowhere, kLatest, kConstant, kInput, kSlot };

  Place place = kNowhere;
  uint8_t index = 0;  // Among the program's constants, inputs or slots.
};

struct CudaInstruction {
  static constexpr uint8_t kNone = UINT8_MAX;

  Opcode opcode;  // kInput passes the first operand on.
  CudaOperand operands[3] = {};
  uint8_t slot = kNone;    // Where to save the result.
  uint8_t output = kNone;  // Which output the result is.
};

// A cube takes two instructions, and an output may take one.
inline constexpr size_t kMaxCudaInstructions = 2 * kMaxSteps + kMaxOutputs;

struct CudaProgram {
  std::vector<CudaInstruction> instructions;
  std::vector<float> constants;
  std::vector<uint32_t> inputs;  // The expression's inputs that it reads.
  size_t slot_count = 0;
};

// The program for the outputs from `first` up to `last`.
CudaProgram CompileForCuda(const Expression& expression, size_t first, size_t last);

}  // namespace ortboost::elementwise
