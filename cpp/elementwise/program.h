// An expression, compiled for the CPU's accumulator machine.
//
// The machine runs a whole program on one chunk of eight vectors before the next. The running value
// stays in registers, so a chain of steps touches memory only for its operands, all inputs stream
// side by side as in a compiled loop, and eight vectors share the cost of each dispatch.
#pragma once

#include "elementwise/expression.h"

namespace ortboost::elementwise {

// With `a` the accumulator, and `m` and `n` the instruction's operands. A boolean is a lane of all
// ones or all zeros.
enum class Action : uint8_t {
  kLoad,  // Moves bits unchanged, as kStore does.
  kLoadFloat16,
  kLoadBFloat16,
  kLoadBool,
  kStore,
  kStoreFloat16,
  kStoreBFloat16,
  kAdd,
  kSub,
  kSubFrom,  // m - a
  kMul,
  kDiv,
  kDivInto,  // m / a
  kSquare,
  kMin,
  kMax,
  kNeg,
  kAbs,
  kSqrt,
  kReciprocal,
  kRelu,
  kLeakyRelu,
  kClip,
  kEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kNot,
  kAnd,
  kOr,
  kWhere,  // a ? m : n
  kBoolToFloat,
  kOneMinusInt32,
  kCall,  // function(m, n), for the functions that are too long to keep in line.
};

// Operands are numbered: the inputs, the outputs, then float32 slots, at most one for each step.
inline constexpr size_t kFirstOutput = kMaxInputs;
inline constexpr size_t kFirstSlot = kFirstOutput + kMaxOutputs;
inline constexpr size_t kMaxOperands = kFirstSlot + kMaxSteps;

struct Instruction {
  Action action;
  uint8_t m = 0;
  uint8_t n = 0;
  Opcode function = Opcode::kInput;
};

struct Program {
  struct Tensor {
    uint8_t operand;
    uint8_t element_size;

    bool IsOutput() const { return operand >= kFirstOutput; }
  };
  struct Constant {
    uint8_t operand;
    uint32_t bits;
  };

  std::vector<Instruction> instructions;
  std::vector<Tensor> tensors;  // Only those that it reads or writes.
  std::vector<Constant> constants;
  size_t slot_count = 0;
};

// The program for the outputs from `first` up to `last`.
Program Compile(const Expression& expression, size_t first, size_t last);

// 1 - x on int32, which wraps around.
Program OneMinusInt32Program();

}  // namespace ortboost::elementwise
