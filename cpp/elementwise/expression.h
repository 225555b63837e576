// An element-wise expression. docs/reference/expression-format.md specifies it and its stored form.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/dtype.h"

namespace ortboost::elementwise {

inline constexpr size_t kMaxSteps = 128;
inline constexpr size_t kMaxInputs = 16;
inline constexpr size_t kMaxOutputs = 8;

// The numbers are stored in models: add to the end, and never reorder.
enum class Opcode : uint8_t {
  kInput,
  kConstant,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kPow,
  kMin,
  kMax,
  kNeg,
  kAbs,
  kSqrt,
  kReciprocal,
  kExp,
  kLog,
  kSin,
  kCos,
  kTanh,
  kSigmoid,
  kErf,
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
  kWhere,
  kBoolToFloat,
  kRoundToFloat16,
  kRoundToBFloat16,
};

inline constexpr size_t kOpcodeCount = static_cast<size_t>(Opcode::kRoundToBFloat16) + 1;

// How many earlier steps a step reads.
size_t OperandCount(Opcode opcode);

struct Step {
  Opcode opcode = Opcode::kInput;
  // Earlier steps. For kInput the input's number, and for kConstant the bits of a float32.
  std::array<uint32_t, 3> arguments = {};
};

struct Expression {
  std::vector<DType> input_types;
  DType output_type = DType::kFloat32;
  std::vector<Step> steps;
  std::vector<uint32_t> outputs;
};

// Reads the attribute `expression`. Throws unless all of it is valid.
Expression DecodeExpression(std::span<const int64_t> words);

// 2 or 3 if the step is a Pow with that constant exponent, and 0 otherwise. Every device multiplies
// such a power out, as ONNX Runtime does.
int SmallPower(const Expression& expression, const Step& step);

// For each output, the inputs that it depends on, a bit each.
std::vector<uint32_t> InputsOfOutputs(const Expression& expression);

}  // namespace ortboost::elementwise
