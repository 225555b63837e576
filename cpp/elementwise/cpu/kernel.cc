#include "elementwise/cpu/kernel.h"

#include <algorithm>

#include "core/error.h"
#include "elementwise/cpu/tiles.h"

namespace ortboost::elementwise {
namespace {

class ProgramKernel final : public Kernel {
 public:
  // `joint` writes all outputs in one pass. If their shapes can differ, `separate` has a program
  // for each.
  ProgramKernel(const Formula& formula, Program joint, std::vector<Program> separate)
      : plan_(formula),
        input_count_(formula.expression.input_types.size()),
        output_count_(formula.expression.outputs.size()),
        joint_(std::move(joint)),
        separate_(std::move(separate)) {}

  void Run(const RunContext& context) const override {
    std::array<TensorView, kMaxInputs> inputs;
    for (size_t i = 0; i < input_count_; ++i) {
      inputs[i] = context.Input(i);
      Require(inputs[i].type != DType::kAny, "input ", i, " is missing");
    }
    std::array<Shape, kMaxOutputs> loops;
    for (size_t i = 0; i < output_count_; ++i) loops[i] = plan_.LoopShape(i, inputs);
    std::array<void*, kMaxOutputs> outputs{};
    for (size_t i = 0; i < output_count_; ++i) {
      outputs[i] = plan_.transpose_middle() ? context.AllocateOutput(i, plan_.OutputShape(loops[i]))
                                            : context.AllocateOutput(i, loops[i]);
    }
    if (std::equal(loops.begin() + 1, loops.begin() + output_count_, loops.begin())) {
      return RunPass(joint_, loops[0], inputs, outputs, context);
    }
    for (size_t i = 0; i < output_count_; ++i) {
      RunPass(separate_[i], loops[i], inputs, outputs, context);
    }
  }

 private:
  void RunPass(const Program& program, const Shape& loop, std::span<const TensorView> inputs,
               std::span<void* const> outputs, const Executor& executor) const {
    const size_t count = loop.ElementCount();
    if (count == 0) return;
    StridedTensor tensors[kMaxInputs + kMaxOutputs];
    for (size_t i = 0; i < program.tensors.size(); ++i) {
      const Program::Tensor role = program.tensors[i];
      StridedTensor& tensor = tensors[i];
      if (!role.IsOutput()) {
        const TensorView& input = inputs[role.operand];
        tensor.data = static_cast<std::byte*>(const_cast<void*>(input.data));
        tensor.layout.SetBroadcast(input.shape, loop);
        continue;
      }
      tensor.data = static_cast<std::byte*>(outputs[role.operand - kFirstOutput]);
      if (plan_.transpose_middle()) {
        tensor.layout.SetMiddleTransposed(loop);
      } else {
        tensor.layout.SetBroadcast(loop, loop);
      }
    }
    RunProgram(program, tensors, count, executor);
  }

  Plan plan_;
  size_t input_count_;
  size_t output_count_;
  Program joint_;
  std::vector<Program> separate_;
};

}  // namespace

std::unique_ptr<Kernel> MakeKernel(const Formula& formula) {
  const size_t count = formula.expression.outputs.size();
  std::vector<Program> separate;
  for (size_t i = 0; count > 1 && i < count; ++i) {
    separate.push_back(Compile(formula.expression, i, i + 1));
  }
  return std::make_unique<ProgramKernel>(formula, Compile(formula.expression, 0, count),
                                         std::move(separate));
}

std::unique_ptr<Kernel> MakeOneMinusInt32Kernel() {
  const Formula same_shape{{{DType::kInt32}, DType::kInt32, {{Opcode::kInput}}, {0}}};
  return std::make_unique<ProgramKernel>(same_shape, OneMinusInt32Program(),
                                         std::vector<Program>());
}

}  // namespace ortboost::elementwise
