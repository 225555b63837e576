// One run of an element-wise node, on any device, as passes over its tensors.
//
// Outputs of one shape are written together, in one pass. If their shapes differ, as they do for
// AddSharedInput on inputs of shapes [3], [3] and [2, 3], each output gets a pass of its own.
#pragma once

#include <algorithm>

#include "core/error.h"
#include "core/operator.h"
#include "elementwise/plan.h"

namespace ortboost::elementwise {

struct Pass {
  const Shape& loop;  // The shape that the pass's inputs broadcast to. It is never empty.
  // All of the node's tensors. The pass's program says which of them it uses.
  std::span<const TensorView> inputs;
  std::span<void* const> outputs;
  bool transposes_middle;
};

// `Program` is what a device compiles an expression to.
template <class Program>
class Passes {
 public:
  // `compile(first, last)` gives the program for the outputs from `first` up to `last`.
  template <class Compile>
  Passes(const Formula& formula, Compile compile)
      : plan_(formula),
        input_count_(formula.expression.input_types.size()),
        output_count_(formula.expression.outputs.size()),
        joint_(compile(0, output_count_)) {
    for (size_t i = 0; output_count_ > 1 && i < output_count_; ++i) {
      separate_.push_back(compile(i, i + 1));
    }
  }

  // Checks the inputs, allocates the outputs, and calls `run(program, pass)` for each pass.
  template <class RunPass>
  void Run(const RunContext& context, RunPass run) const {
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

    const auto run_unless_empty = [&](const Program& program, const Shape& loop) {
      if (loop.ElementCount() != 0) run(program, {loop, inputs, outputs, plan_.transpose_middle()});
    };
    if (std::equal(loops.begin() + 1, loops.begin() + output_count_, loops.begin())) {
      return run_unless_empty(joint_, loops[0]);
    }
    for (size_t i = 0; i < output_count_; ++i) run_unless_empty(separate_[i], loops[i]);
  }

 private:
  Plan plan_;
  size_t input_count_;
  size_t output_count_;
  Program joint_;                  // Writes all outputs.
  std::vector<Program> separate_;  // One for each output, if there are several.
};

}  // namespace ortboost::elementwise
