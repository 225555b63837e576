#include "elementwise/cpu/kernel.h"

#include "elementwise/cpu/tiles.h"
#include "elementwise/passes.h"

namespace ortboost::elementwise {
namespace {

void RunPass(const Program& program, const Pass& pass, const Executor& executor) {
  StridedTensor tensors[kMaxInputs + kMaxOutputs];
  for (size_t i = 0; i < program.tensors.size(); ++i) {
    const Program::Tensor role = program.tensors[i];
    StridedTensor& tensor = tensors[i];
    if (!role.IsOutput()) {
      const TensorView& input = pass.inputs[role.operand];
      tensor.data = static_cast<std::byte*>(const_cast<void*>(input.data));
      tensor.layout.SetBroadcast(input.shape, pass.loop);
      continue;
    }
    tensor.data = static_cast<std::byte*>(pass.outputs[role.operand - kFirstOutput]);
    if (pass.transposes_middle) {
      tensor.layout.SetMiddleTransposed(pass.loop);
    } else {
      tensor.layout.SetBroadcast(pass.loop, pass.loop);
    }
  }
  RunProgram(program, tensors, pass.loop.ElementCount(), executor);
}

class ProgramKernel final : public Kernel {
 public:
  template <class Compile>
  ProgramKernel(const Formula& formula, Compile compile) : passes_(formula, compile) {}

  void Run(const RunContext& context) const override {
    passes_.Run(context,
                [&](const Program& program, const Pass& pass) { RunPass(program, pass, context); });
  }

 private:
  Passes<Program> passes_;
};

}  // namespace

std::unique_ptr<Kernel> MakeKernel(const Formula& formula) {
  return std::make_unique<ProgramKernel>(
      formula, [&](size_t first, size_t last) { return Compile(formula.expression, first, last); });
}

std::unique_ptr<Kernel> MakeOneMinusInt32Kernel() {
  const Formula same_shape{{{DType::kInt32}, DType::kInt32, {{Opcode::kInput}}, {0}}};
  return std::make_unique<ProgramKernel>(same_shape,
                                         [](size_t, size_t) { return OneMinusInt32Program(); });
}

}  // namespace ortboost::elementwise
