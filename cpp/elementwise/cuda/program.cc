#include "elementwise/cuda/program.h"

#include <bit>
#include <optional>

namespace ortboost::elementwise {
namespace {

// Where a value waits, as the instructions that read it there.
struct Home {
  CudaAction to_x = CudaAction::kStop, to_y = CudaAction::kStop;
  CudaAction add = CudaAction::kStop, multiply = CudaAction::kStop;
  uint8_t argument = 0;
};

Home HomeInRow(DType type, size_t first_row) {
  using enum CudaAction;
  const auto row = static_cast<uint8_t>(first_row);
  if (type == DType::kFloat32)
    return {kXFromFloat32, kYFromFloat32, kAddFloat32, kMultiplyByFloat32, row};
  if (type == DType::kFloat16)
    return {kXFromFloat16, kYFromFloat16, kAddFloat16, kMultiplyByFloat16, row};
  if (type == DType::kBFloat16)
    return {kXFromBFloat16, kYFromBFloat16, kAddBFloat16, kMultiplyByBFloat16, row};
  return {kXFromBool, kYFromBool, kStop, kStop,
          row};  // A valid expression does no sums on booleans.
}

Home HomeOfConstant(size_t number) {
  using enum CudaAction;
  return {kXFromConstant, kYFromConstant, kAddConstant, kMultiplyByConstant,
          static_cast<uint8_t>(number)};
}

CudaAction StoreAction(DType type) {
  if (type == DType::kFloat16) return CudaAction::kStoreFloat16;
  return type == DType::kBFloat16 ? CudaAction::kStoreBFloat16 : CudaAction::kStoreFloat32;
}

// Takes the steps in their order. A result stays in x, and is saved only if it is still needed when
// x is about to change. Its rows are used again once nothing reads it any more.
class Compiler {
 public:
  Compiler(const Expression& expression, unsigned elements_per_thread)
      : expression_(expression),
        elements_per_thread_(elements_per_thread),
        values_(expression.steps.size()) {}

  CudaProgram Compile(size_t first, size_t last) && {
    for (size_t i = first; i < last; ++i) CountUse(expression_.outputs[i]);
    for (uint32_t value = 0; value < values_.size(); ++value) {
      if (values_[value].uses != 0) PlaceIfGiven(value);
    }
    for (uint32_t value = 0; value < values_.size(); ++value) {
      if (values_[value].uses == 0) continue;
      if (OperandCount(expression_.steps[value].opcode) != 0) Compute(value);
      for (size_t i = first; i < last; ++i) {
        if (expression_.outputs[i] != value) continue;
        UseAsX(value);
        Emit(StoreAction(expression_.output_type), program_.inputs.size() + i - first);
      }
    }
    Emit(CudaAction::kStop);
    return std::move(program_);
  }

 private:
  struct Value {
    size_t uses = 0;  // Still to come.
    std::optional<Home> home;
    bool is_saved_result = false;
  };

  // The exponent of a square or a cube is never read.
  size_t OperandsRead(const Step& step) const {
    return SmallPower(expression_, step) != 0 ? 1 : OperandCount(step.opcode);
  }

  void CountUse(uint32_t value) {
    if (++values_[value].uses > 1) return;
    const Step& step = expression_.steps[value];
    for (size_t i = 0; i < OperandsRead(step); ++i) CountUse(step.arguments[i]);
  }

  // Gives an input its rows, or a constant its number.
  void PlaceIfGiven(uint32_t value) {
    const Step& step = expression_.steps[value];
    if (step.opcode == Opcode::kInput) {
      const DType type = expression_.input_types[step.arguments[0]];
      program_.input_rows.push_back(AddRows(SizeOf(type)));
      values_[value].home = HomeInRow(type, program_.input_rows.back());
      program_.inputs.push_back(step.arguments[0]);
    } else if (step.opcode == Opcode::kConstant) {
      values_[value].home = HomeOfConstant(program_.constants.size());
      program_.constants.push_back(std::bit_cast<float>(step.arguments[0]));
    }
  }

  void Compute(uint32_t value) {
    const Step& step = expression_.steps[value];
    auto [x, y, z] = step.arguments;
    CudaInstruction instruction{static_cast<CudaAction>(step.opcode)};
    if (const int power = SmallPower(expression_, step)) {
      instruction.action = power == 2 ? CudaAction::kSquare : CudaAction::kCube;
    } else if (step.opcode == Opcode::kWhere) {
      UseAsY(y);
      UseAsX(x);
      Emit(CudaAction::kKeepCondition);
      x = z;
    } else if ((step.opcode == Opcode::kAdd || step.opcode == Opcode::kMul) && x != y) {
      return Accumulate(value);
    } else if (OperandCount(step.opcode) > 1) {
      UseAsY(y);
      if (step.opcode == Opcode::kClip) instruction.argument = Use(z).argument;
    }
    UseAsX(x);
    SaveXIfNeeded();
    program_.instructions.push_back(instruction);
    in_x_ = value;
  }

  // A sum or a product of two different values.
  void Accumulate(uint32_t value) {
    const Step& step = expression_.steps[value];
    const bool second_is_in_x = in_x_ == step.arguments[1];
    UseAsX(step.arguments[second_is_in_x ? 1 : 0]);
    SaveXIfNeeded();  // Before the other operand's rows are set free, since it is yet to be read.
    const Home other = Use(step.arguments[second_is_in_x ? 0 : 1]);
    Emit(step.opcode == Opcode::kAdd ? other.add : other.multiply, other.argument);
    in_x_ = value;
  }

  void UseAsY(uint32_t value) {
    const Home home = Use(value);
    in_x_ == value ? Emit(CudaAction::kCopyXToY) : Emit(home.to_y, home.argument);
  }

  void UseAsX(uint32_t value) {
    // The save comes before the load, so it must not take the rows that this use sets free.
    if (in_x_ != value) SaveXIfNeeded();
    const Home home = Use(value);
    if (in_x_ != value) Emit(home.to_x, home.argument);
    in_x_ = value;
  }

  // Counts a use off, and returns the value's home. Only the value in x can be without one.
  Home Use(uint32_t value) {
    Value& used = values_[value];
    const Home home = used.home.value_or(Home{});
    if (--used.uses == 0 && used.is_saved_result) free_rows_.push_back(home.argument);
    return home;
  }

  void SaveXIfNeeded() {
    if (!in_x_) return;
    Value& held = values_[*in_x_];
    if (held.uses == 0 || held.home) return;
    if (free_rows_.empty()) free_rows_.push_back(AddRows(sizeof(float)));
    Emit(CudaAction::kSaveX, free_rows_.back());
    held.home = HomeInRow(DType::kFloat32, free_rows_.back());
    held.is_saved_result = true;
    free_rows_.pop_back();
  }

  // Returns the first of the new rows.
  size_t AddRows(size_t element_size) {
    const size_t first = program_.row_count;
    program_.row_count += RowsOfValue(element_size, elements_per_thread_);
    return first;
  }

  void Emit(CudaAction action, size_t argument = 0) {
    program_.instructions.push_back({action, static_cast<uint8_t>(argument)});
  }

  const Expression& expression_;
  unsigned elements_per_thread_;
  std::vector<Value> values_;
  std::optional<uint32_t> in_x_;
  std::vector<size_t> free_rows_;  // The first row of each free place for a result.
  CudaProgram program_;
};

}  // namespace

CudaProgram CompileForCuda(const Expression& expression, size_t first, size_t last,
                           unsigned elements_per_thread) {
  return Compiler(expression, elements_per_thread).Compile(first, last);
}

}  // namespace ortboost::elementwise
