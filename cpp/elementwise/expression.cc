#include "elementwise/expression.h"

#include <algorithm>
#include <bit>
#include <string_view>

#include "core/error.h"

namespace ortboost::elementwise {
namespace {

constexpr int64_t kVersion = 1;

struct Signature {
  std::string_view name;
  // A letter for each: a float (f), a boolean (b) or a Constant (c).
  std::string_view operands;
  bool gives_boolean = false;
};

// In the order of Opcode.
constexpr Signature kSignatures[] = {
    {"Input", ""},
    {"Constant", ""},
    {"Add", "ff"},
    {"Sub", "ff"},
    {"Mul", "ff"},
    {"Div", "ff"},
    {"Pow", "ff"},
    {"Min", "ff"},
    {"Max", "ff"},
    {"Neg", "f"},
    {"Abs", "f"},
    {"Sqrt", "f"},
    {"Reciprocal", "f"},
    {"Exp", "f"},
    {"Log", "f"},
    {"Sin", "f"},
    {"Cos", "f"},
    {"Tanh", "f"},
    {"Sigmoid", "f"},
    {"Erf", "f"},
    {"Relu", "f"},
    {"LeakyRelu", "fc"},
    {"Clip", "fcc"},
    {"Equal", "ff", true},
    {"Less", "ff", true},
    {"LessOrEqual", "ff", true},
    {"Greater", "ff", true},
    {"GreaterOrEqual", "ff", true},
    {"Not", "b", true},
    {"And", "bb", true},
    {"Or", "bb", true},
    {"Where", "bff"},
    {"BoolToFloat", "b"},
    {"RoundToFloat16", "f"},
    {"RoundToBFloat16", "f"},
};
static_assert(std::size(kSignatures) == kOpcodeCount);

const Signature& SignatureOf(Opcode opcode) { return kSignatures[static_cast<size_t>(opcode)]; }

bool IsFloatType(int64_t code) {
  return std::ranges::any_of(kFloatTypes,
                             [&](DType type) { return static_cast<int>(type) == code; });
}

void RequireCount(const char* what, int64_t count, int64_t limit) {
  Require(count >= 1 && count <= limit, "an expression must have 1 to ", limit, " ", what, ", not ",
          count);
}

class Decoder {
 public:
  explicit Decoder(std::span<const int64_t> words) : words_(words) {}

  Expression Decode() && {
    const int64_t version = words_.empty() ? 0 : words_[0];
    Require(version <= kVersion, "the expression has format version ", version,
            ", and this release reads version ", kVersion, ": upgrade ortboost");
    Require(version >= 1 && words_.size() >= 3,
            "the expression must start with a version, a type and a count");
    Require(IsFloatType(words_[1]), "an expression cannot give the ONNX type ", words_[1]);
    result_.output_type = static_cast<DType>(words_[1]);
    const int64_t step_count = words_[2];
    RequireCount("steps", step_count, kMaxSteps);
    words_ = words_.subspan(3);
    while (std::ssize(result_.steps) < step_count) result_.steps.push_back(ReadStep());
    RequireCount("inputs", std::ssize(result_.input_types), kMaxInputs);
    RequireCount("outputs", std::ssize(words_), kMaxOutputs);
    while (!words_.empty()) result_.outputs.push_back(ReadReference("an output", 'f'));
    return std::move(result_);
  }

 private:
  int64_t ReadWord() {
    Require(!words_.empty(), "the expression ends before step ", result_.steps.size(),
            " is complete");
    const int64_t word = words_.front();
    words_ = words_.subspan(1);
    return word;
  }

  Step ReadStep() {
    const size_t position = result_.steps.size();
    const int64_t code = ReadWord();
    Require(code >= 0 && code < std::ssize(kSignatures), "step ", position,
            " has the unknown code ", code);
    Step step{static_cast<Opcode>(code)};
    const Signature& signature = SignatureOf(step.opcode);
    const std::string label = Concatenate("step ", position, " (", signature.name, ")");
    if (step.opcode == Opcode::kInput) {
      const int64_t type = ReadWord();
      Require(IsFloatType(type) || type == static_cast<int>(DType::kBool), label,
              " cannot read the ONNX type ", type);
      step.arguments[0] = result_.input_types.size();
      result_.input_types.push_back(static_cast<DType>(type));
    } else if (step.opcode == Opcode::kConstant) {
      const int64_t bits = ReadWord();
      Require(bits >= 0 && bits <= UINT32_MAX, label, " must hold 32 bits, not ", bits);
      step.arguments[0] = bits;
    }
    for (size_t i = 0; i < signature.operands.size(); ++i) {
      step.arguments[i] = ReadReference(label, signature.operands[i]);
    }
    return step;
  }

  uint32_t ReadReference(std::string_view label, char kind) {
    const int64_t target = ReadWord();
    Require(target >= 0 && target < std::ssize(result_.steps), label,
            " must refer to a step before ", result_.steps.size(), ", not to ", target);
    const Step& step = result_.steps[target];
    const auto require = [&](bool fits, const char* needed) {
      Require(fits, label, " needs ", needed, ", not step ", target, " (",
              SignatureOf(step.opcode).name, ")");
    };
    if (kind == 'c') require(step.opcode == Opcode::kConstant, "a Constant");
    if (kind == 'b') require(IsBoolean(step), "a boolean");
    if (kind == 'f') require(!IsBoolean(step), "a float");
    return target;
  }

  bool IsBoolean(const Step& step) const {
    if (step.opcode != Opcode::kInput) return SignatureOf(step.opcode).gives_boolean;
    return result_.input_types[step.arguments[0]] == DType::kBool;
  }

  std::span<const int64_t> words_;
  Expression result_;
};

}  // namespace

size_t OperandCount(Opcode opcode) { return SignatureOf(opcode).operands.size(); }

Expression DecodeExpression(std::span<const int64_t> words) { return Decoder(words).Decode(); }

int SmallPower(const Expression& expression, const Step& step) {
  if (step.opcode != Opcode::kPow) return 0;
  const Step& exponent = expression.steps[step.arguments[1]];
  if (exponent.opcode != Opcode::kConstant) return 0;
  const auto power = std::bit_cast<float>(exponent.arguments[0]);
  return power == 2 || power == 3 ? static_cast<int>(power) : 0;
}

std::vector<uint32_t> InputsOfOutputs(const Expression& expression) {
  std::vector<uint32_t> of_steps;
  for (const Step& step : expression.steps) {
    uint32_t inputs = step.opcode == Opcode::kInput ? 1U << step.arguments[0] : 0;
    for (size_t i = 0; i < OperandCount(step.opcode); ++i) inputs |= of_steps[step.arguments[i]];
    of_steps.push_back(inputs);
  }
  std::vector<uint32_t> of_outputs = expression.outputs;
  for (uint32_t& output : of_outputs) output = of_steps[output];
  return of_outputs;
}

}  // namespace ortboost::elementwise
