#include "elementwise/cuda/program.h"

#include <bit>

namespace ortboost::elementwise {
namespace {

// Squares and cubes become products, as on the CPU.
Expression WithoutSmallPowers(const Expression& expression) {
  Expression result{expression.input_types, expression.output_type, {}, {}};
  std::vector<uint32_t> moved;
  for (Step step : expression.steps) {
    for (size_t i = 0; i < OperandCount(step.opcode); ++i) {
      step.arguments[i] = moved[step.arguments[i]];
    }
    const uint32_t base = step.arguments[0], exponent = step.arguments[1];
    if (step.opcode == Opcode::kPow && result.steps[exponent].opcode == Opcode::kConstant) {
      const auto power = std::bit_cast<float>(result.steps[exponent].arguments[0]);
      if (power == 2 || power == 3) step = {Opcode::kMul, {base, base}};
      if (power == 3) {
        result.steps.push_back(step);
        step.arguments[0] = result.steps.size() - 1;
      }
    }
    moved.push_back(result.steps.size());
    result.steps.push_back(step);
  }
  for (const uint32_t output : expression.outputs) result.outputs.push_back(moved[output]);
  return result;
}

class Compiler {
 public:
  explicit Compiler(const Expression& expression)
      : expression_(WithoutSmallPowers(expression)), values_(expression_.steps.size()) {}

  CudaProgram Compile(size_t first, size_t last) && {
    for (size_t i = first; i < last; ++i) CountUse(expression_.outputs[i]);
    for (uint32_t value = 0; value < values_.size(); ++value) {
      if (values_[value].uses == 0) continue;
      Define(value);
      for (size_t i = first; i < last; ++i) {
        if (expression_.outputs[i] == value) Give(value, i);
      }
    }
    return std::move(program_);
  }

 private:
  struct Value {
    size_t uses = 0;  // Still to come.
    CudaOperand home;
    size_t made_by = 0;  // The instruction.
  };

  void CountUse(uint32_t value) {
    if (++values_[value].uses > 1) return;
    const Step& step = expression_.steps[value];
    for (size_t i = 0; i < OperandCount(step.opcode); ++i) CountUse(step.arguments[i]);
  }

  void Define(uint32_t value) {
    const Step& step = expression_.steps[value];
    if (step.opcode == Opcode::kInput) {
      values_[value].home = {CudaOperand::kInput, uint8_t(program_.inputs.size())};
      program_.inputs.push_back(step.arguments[0]);
    } else if (step.opcode == Opcode::kConstant) {
      values_[value].home = {CudaOperand::kConstant, uint8_t(program_.constants.size())};
      program_.constants.push_back(std::bit_cast<float>(step.arguments[0]));
    } else {
      CudaInstruction instruction{step.opcode};
      for (size_t i = 0; i < OperandCount(step.opcode); ++i) {
        instruction.operands[i] = Use(step.arguments[i]);
      }
      Emit(instruction, value);
    }
  }

  void Give(uint32_t value, size_t output) {
    const CudaOperand operand = Use(value);
    if (operand.place != CudaOperand::kLatest ||
        program_.instructions.back().output != CudaInstruction::kNone) {
      Emit({Opcode::kInput, {operand}}, value);
    }
    program_.instructions.back().output = output;
  }

  CudaOperand Use(uint32_t value) {
    Value& used = values_[value];
    if (--used.uses == 0 && used.home.place == CudaOperand::kSlot)
      freed_.push_back(used.home.index);
    return value == latest_ ? CudaOperand{CudaOperand::kLatest} : used.home;
  }

  void Emit(const CudaInstruction& instruction, uint32_t value) {
    if (latest_ != value && latest_ < values_.size()) SaveIfNeeded(values_[latest_]);
    // The instruction before saves its result earlier than this one reads, so only now are the
    // slots that this one reads last free.
    free_.insert(free_.end(), freed_.begin(), freed_.end());
    freed_.clear();
    values_[value].made_by = program_.instructions.size();
    program_.instructions.push_back(instruction);
    latest_ = value;
  }

  void SaveIfNeeded(Value& value) {
    if (value.uses == 0 || value.home.place != CudaOperand::kNowhere) return;
    if (free_.empty()) free_.push_back(program_.slot_count++);
    value.home = {CudaOperand::kSlot, free_.back()};
    free_.pop_back();
    program_.instructions[value.made_by].slot = value.home.index;
  }

  Expression expression_;
  std::vector<Value> values_;
  uint32_t latest_ = UINT32_MAX;
  std::vector<uint8_t> free_, freed_;
  CudaProgram program_;
};

}  // namespace

CudaProgram CompileForCuda(const Expression& expression, size_t first, size_t last) {
  return Compiler(expression).Compile(first, last);
}

}  // namespace ortboost::elementwise
