// An expression, compiled for the GPU's interpreter.
//
// A thread works on many elements at once. It has two sets of registers, x and y, with a float for
// each element, and every step replaces x. The inputs wait in shared memory, where results that are
// needed later are saved too. With a, b and c in float16, (a + b) * c is:
//
//   x = a,  x += b,  x *= c,  store x
//
// Adding and multiplying are so common that they read their operand themselves. Any other step
// takes it from y:  y = b,  x = a,  x = x / y.
#pragma once

#include "elementwise/expression.h"

namespace ortboost::elementwise {

// The numbers below kOpcodeCount stand for x = step(x, y), with the Opcode of the same number.
// kClip takes its upper bound from the constant that the argument names, and kWhere chooses y where
// the kept condition holds.
enum class CudaAction : uint8_t {
  kSquare = kOpcodeCount,
  kCube,
  kKeepCondition,  // Of x, for a later kWhere.
  kCopyXToY,
  // The argument is a constant's number.
  kXFromConstant,
  kYFromConstant,
  kAddConstant,
  kMultiplyByConstant,
  // The argument is a row of shared memory.
  kXFromFloat32,
  kYFromFloat32,
  kAddFloat32,
  kMultiplyByFloat32,
  kXFromFloat16,
  kYFromFloat16,
  kAddFloat16,
  kMultiplyByFloat16,
  kXFromBFloat16,
  kYFromBFloat16,
  kAddBFloat16,
  kMultiplyByBFloat16,
  kXFromBool,
  kYFromBool,
  kSaveX,
  // The argument is a tensor's number: the inputs come first, and then the outputs.
  kStoreFloat32,
  kStoreFloat16,
  kStoreBFloat16,
  kStop,
};

struct CudaInstruction {
  CudaAction action = CudaAction::kStop;
  uint8_t argument = 0;
};

// A Where takes the most: a load of each operand, kKeepCondition, itself and a save of its result.
inline constexpr size_t kMaxCudaInstructions = 6 * kMaxSteps + 2 * kMaxOutputs + 1;

// A warp's shared memory is made of rows, in each of which every thread has 16 bytes.
constexpr unsigned RowsOfValue(size_t element_size, unsigned elements_per_thread) {
  return (element_size * elements_per_thread + 15) / 16;
}

struct CudaProgram {
  std::vector<CudaInstruction> instructions;
  std::vector<float> constants;
  std::vector<uint32_t> inputs;     // The expression's inputs that it reads.
  std::vector<uint8_t> input_rows;  // The first row of each of those.
  // It is of no use if it needs more rows than an argument can name.
  size_t row_count = 0;
};

// The program for the outputs from `first` up to `last`.
CudaProgram CompileForCuda(const Expression& expression, size_t first, size_t last,
                           unsigned elements_per_thread);

}  // namespace ortboost::elementwise
