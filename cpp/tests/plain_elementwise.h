// What the element-wise kernels must give, worked out one element at a time.
#pragma once

#include "simd/config.h"

#include <hwy/base.h>

#include <bit>

#include "elementwise/formulas.h"
#include "tests/fake_node.h"

namespace ortboost {

inline float ElementAt(const TensorView& tensor, size_t i) {
  if (tensor.type == DType::kBool) return tensor.Elements<uint8_t>()[i] != 0 ? 1 : 0;
  if (tensor.type == DType::kFloat32) return tensor.Elements<float>()[i];
  if (tensor.type == DType::kFloat16) return hwy::F32FromF16(tensor.Elements<hwy::float16_t>()[i]);
  return hwy::F32FromBF16(tensor.Elements<hwy::bfloat16_t>()[i]);
}

inline float Rounded(DType type, float value) {
  if (type == DType::kFloat16) return hwy::F32FromF16(hwy::F16FromF32(value));
  return type == DType::kBFloat16 ? hwy::F32FromBF16(hwy::BF16FromF32(value)) : value;
}

// Multiples of 1/4 from -8 to 8, which every float type holds exactly.
inline OwnedTensor PatternedTensor(DType type, const Shape& shape, size_t seed,
                                   size_t misalignment = 0) {
  OwnedTensor tensor(type, shape, misalignment);
  for (size_t i = 0; i < shape.ElementCount(); ++i) {
    const size_t code = (i * 29 + seed * 11) % 67;
    const float value = static_cast<float>(code) / 4 - 8;
    if (type == DType::kBool) tensor.Elements<uint8_t>()[i] = code % 2;
    if (type == DType::kFloat32) tensor.Elements<float>()[i] = value;
    if (type == DType::kFloat16) tensor.Elements<hwy::float16_t>()[i] = hwy::F16FromF32(value);
    if (type == DType::kBFloat16) tensor.Elements<hwy::bfloat16_t>()[i] = hwy::BF16FromF32(value);
  }
  return tensor;
}

// The element of a tensor of `shape` that broadcasting puts at a position of `loop`.
inline size_t BroadcastIndex(const Shape& shape, const Shape& loop, size_t position) {
  size_t index = 0, stride = 1;
  for (size_t i = 1; i <= shape.size(); ++i) {
    const size_t size = shape[shape.size() - i], loop_size = loop[loop.size() - i];
    index += position % loop_size % size * stride;
    stride *= size;
    position /= loop_size;
  }
  return index;
}

// One element of one output. Empty if its bits are not promised: it went through an approximation,
// or through a choice between two zeros.
inline std::optional<float> ExactElement(const elementwise::Expression& expression, size_t output,
                                         const std::function<float(size_t)>& read_input) {
  using elementwise::Opcode;
  std::vector<std::optional<float>> values;
  for (const auto& [opcode, arguments] : expression.steps) {
    bool is_exact = opcode != Opcode::kPow && (opcode < Opcode::kExp || opcode > Opcode::kErf);
    float x[3] = {};
    for (size_t i = 0; i < OperandCount(opcode); ++i) {
      is_exact &= values[arguments[i]].has_value();
      x[i] = values[arguments[i]].value_or(0);
    }
    if (opcode == Opcode::kInput) x[0] = read_input(arguments[0]);
    if (opcode == Opcode::kConstant) x[0] = std::bit_cast<float>(arguments[0]);
    if (opcode == Opcode::kRoundToFloat16) x[0] = Rounded(DType::kFloat16, x[0]);
    if (opcode == Opcode::kRoundToBFloat16) x[0] = Rounded(DType::kBFloat16, x[0]);
    if (opcode == Opcode::kMin || opcode == Opcode::kMax) is_exact &= x[0] != 0 || x[1] != 0;
    values.push_back(is_exact ? std::optional(Evaluate(opcode, x[0], x[1], x[2])) : std::nullopt);
  }
  const std::optional<float> result = values[expression.outputs[output]];
  return result ? std::optional(Rounded(expression.output_type, *result)) : std::nullopt;
}

// Runs the general operator on the node's inputs, and counts the elements that come out wrong.
inline size_t CountWrongElements(const std::vector<Operator>& operators, FakeNode& node) {
  const auto expression = elementwise::DecodeExpression(node.integers["expression"]);
  const DType type = expression.output_type;
  const char* name = type == DType::kFloat32   ? "Elementwise"
                     : type == DType::kFloat16 ? "ElementwiseFloat16"
                                               : "ElementwiseBFloat16";
  node.output_count = expression.outputs.size();
  const std::vector<OwnedTensor> outputs = node.Run(operators, name, type);
  const std::vector<uint32_t> used = InputsOfOutputs(expression);
  std::vector<TensorView> inputs(node.inputs.size());
  std::ranges::transform(node.inputs, inputs.begin(), &OwnedTensor::View);
  size_t wrong = 0;
  for (size_t output = 0; output < outputs.size(); ++output) {
    const TensorView result = outputs[output].View();
    for (size_t i = 0; i < result.shape.ElementCount(); ++i) {
      const std::optional<float> exact = ExactElement(expression, output, [&](size_t input) {
        if ((used[output] >> input & 1) == 0) return 0.0f;
        return ElementAt(inputs[input], BroadcastIndex(inputs[input].shape, result.shape, i));
      });
      const float found = ElementAt(result, i);
      wrong += exact && found != *exact && !(std::isnan(found) && std::isnan(*exact));
    }
  }
  return wrong;
}

}  // namespace ortboost
