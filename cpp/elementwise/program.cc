#include "elementwise/program.h"

#include <optional>

namespace ortboost::elementwise {
namespace {

// How the machine applies a step to its first operand in the accumulator, and, where it can, to its
// second.
struct Lowering {
  Action action;
  std::optional<Action> swapped = std::nullopt;
};

Lowering LoweringOf(Opcode opcode) {
  // clang-format off
  switch (opcode) {
    case Opcode::kAdd:            return {Action::kAdd, Action::kAdd};
    case Opcode::kSub:            return {Action::kSub, Action::kSubFrom};
    case Opcode::kMul:            return {Action::kMul, Action::kMul};
    case Opcode::kDiv:            return {Action::kDiv, Action::kDivInto};
    case Opcode::kMin:            return {Action::kMin, Action::kMin};
    case Opcode::kMax:            return {Action::kMax, Action::kMax};
    case Opcode::kEqual:          return {Action::kEqual, Action::kEqual};
    case Opcode::kLess:           return {Action::kLess, Action::kGreater};
    case Opcode::kLessOrEqual:    return {Action::kLessOrEqual, Action::kGreaterOrEqual};
    case Opcode::kGreater:        return {Action::kGreater, Action::kLess};
    case Opcode::kGreaterOrEqual: return {Action::kGreaterOrEqual, Action::kLessOrEqual};
    case Opcode::kAnd:            return {Action::kAnd, Action::kAnd};
    case Opcode::kOr:             return {Action::kOr, Action::kOr};
    case Opcode::kNeg:            return {Action::kNeg};
    case Opcode::kAbs:            return {Action::kAbs};
    case Opcode::kSqrt:           return {Action::kSqrt};
    case Opcode::kReciprocal:     return {Action::kReciprocal};
    case Opcode::kRelu:           return {Action::kRelu};
    case Opcode::kLeakyRelu:      return {Action::kLeakyRelu};
    case Opcode::kClip:           return {Action::kClip};
    case Opcode::kNot:            return {Action::kNot};
    case Opcode::kWhere:          return {Action::kWhere};
    case Opcode::kBoolToFloat:    return {Action::kBoolToFloat};
    default:                      return {Action::kCall};
  }
  // clang-format on
}

Action LoadAction(DType type) {
  if (type == DType::kBool) return Action::kLoadBool;
  if (type == DType::kFloat16) return Action::kLoadFloat16;
  return type == DType::kBFloat16 ? Action::kLoadBFloat16 : Action::kLoad;
}

Action ActionThatStores(DType type) {
  if (type == DType::kFloat16) return Action::kStoreFloat16;
  return type == DType::kBFloat16 ? Action::kStoreBFloat16 : Action::kStore;
}

// Works depth first from the outputs, so that most values are used while still in the accumulator.
// Each step is computed once: one that is read again is saved to its own slot.
class ProgramCompiler {
 public:
  explicit ProgramCompiler(const Expression& expression)
      : expression_(expression), values_(expression.steps.size()) {}

  Program Compile(size_t first, size_t last) && {
    for (size_t i = first; i < last; ++i) CountUse(expression_.outputs[i]);
    for (size_t i = first; i < last; ++i) {
      Load(expression_.outputs[i]);
      Emit({ActionThatStores(expression_.output_type),
            AddTensor(kFirstOutput + i, expression_.output_type)});
    }
    return std::move(program_);
  }

 private:
  struct Value {
    size_t uses = 0;
    std::optional<uint8_t> home;  // The operand that holds it as float32.
  };

  void CountUse(uint32_t value) {
    if (++values_[value].uses > 1) return;
    const Step& step = expression_.steps[value];
    const uint32_t first = step.arguments[0];
    if (step.opcode == Opcode::kInput) {
      const uint8_t operand = AddTensor(first, expression_.input_types[first]);
      if (expression_.input_types[first] == DType::kFloat32) values_[value].home = operand;
    } else if (step.opcode == Opcode::kConstant) {
      const uint8_t slot = AddSlot();
      values_[value].home = slot;
      program_.constants.push_back({slot, first});
    }
    for (size_t i = 0; i < OperandCount(step.opcode); ++i) CountUse(step.arguments[i]);
  }

  // Brings a value into the accumulator.
  void Load(uint32_t value) {
    if (accumulator_ == value) return;
    if (const auto home = values_[value].home) {
      Emit({Action::kLoad, *home});
    } else {
      Compute(value);
      if (values_[value].uses > 1) Save(value);
    }
    accumulator_ = value;
  }

  // Brings a value into memory, which may overwrite the accumulator.
  uint8_t Place(uint32_t value) {
    if (!values_[value].home) Load(value);
    const auto home = values_[value].home;
    return home ? *home : Save(value);
  }

  uint8_t Save(uint32_t value) {
    const uint8_t slot = AddSlot();
    Emit({Action::kStore, slot});
    values_[value].home = slot;
    return slot;
  }

  void Compute(uint32_t value) {
    const Step& step = expression_.steps[value];
    auto [x, y, z] = step.arguments;
    if (step.opcode == Opcode::kInput) {
      return Emit({LoadAction(expression_.input_types[x]), static_cast<uint8_t>(x)});
    }
    if (const int power = SmallPower(expression_, step)) return MultiplyOut(x, power);

    const size_t count = OperandCount(step.opcode);
    const Lowering lowering = LoweringOf(step.opcode);
    Instruction instruction{lowering.action};
    if (lowering.action == Action::kCall) {
      instruction = {Action::kCall, Place(x), Place(count == 2 ? y : x), step.opcode};
      return Emit(instruction);
    }
    if (lowering.swapped && values_[x].home && (!values_[y].home || accumulator_ == y)) {
      instruction.action = *lowering.swapped;
      std::swap(x, y);
    }
    if (count > 1) instruction.m = Place(y);
    if (count > 2) instruction.n = Place(z);
    Load(x);
    Emit(instruction);
  }

  void MultiplyOut(uint32_t base, int power) {
    const uint8_t home = power == 3 ? Place(base) : 0;
    Load(base);
    Emit({Action::kSquare});
    if (power == 3) Emit({Action::kMul, home});
  }

  uint8_t AddTensor(size_t operand, DType type) {
    program_.tensors.push_back({static_cast<uint8_t>(operand), static_cast<uint8_t>(SizeOf(type))});
    return operand;
  }

  uint8_t AddSlot() { return kFirstSlot + program_.slot_count++; }

  void Emit(Instruction instruction) { program_.instructions.push_back(instruction); }

  const Expression& expression_;
  std::vector<Value> values_;
  std::optional<uint32_t> accumulator_;
  Program program_;
};

}  // namespace

Program Compile(const Expression& expression, size_t first, size_t last) {
  return ProgramCompiler(expression).Compile(first, last);
}

Program OneMinusInt32Program() {
  return {{{Action::kLoad, 0}, {Action::kOneMinusInt32}, {Action::kStore, kFirstOutput}},
          {{0, sizeof(int32_t)}, {kFirstOutput, sizeof(int32_t)}},
          {}};
}

}  // namespace ortboost::elementwise
