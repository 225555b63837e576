// Runs an operator without ONNX Runtime. Every tensor is an allocation of exactly its size, so that
// AddressSanitizer sees any access beyond it.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>

#include "core/error.h"
#include "core/operator.h"

namespace ortboost {

class OwnedTensor {
 public:
  // `misalignment` counts elements.
  OwnedTensor(DType type, Shape shape, size_t misalignment = 0)
      : start_(misalignment * SizeOf(type)),
        bytes_(start_ + shape.ElementCount() * SizeOf(type), kUnwritten),
        type_(type),
        shape_(std::move(shape)) {}

  template <class T>
  OwnedTensor(DType type, Shape shape, const std::vector<T>& values)
      : OwnedTensor(type, std::move(shape)) {
    std::ranges::copy(values, Elements<T>().begin());
  }

  TensorView View() const { return {type_, shape_, bytes_.data() + start_}; }

  template <class T>
  std::span<T> Elements() {
    return {reinterpret_cast<T*>(bytes_.data() + start_), (bytes_.size() - start_) / sizeof(T)};
  }

 private:
  static constexpr uint8_t kUnwritten = 0x5A;

  size_t start_;
  std::vector<uint8_t> bytes_;
  DType type_;
  Shape shape_;
};

class FakeNode final : public NodeInfo, public RunContext {
 public:
  std::map<std::string, std::vector<int64_t>> integers;
  std::map<std::string, std::string> strings;
  std::vector<OwnedTensor> inputs;
  size_t output_count = 1;
  size_t misalignment = 0;  // Of the outputs.

  // Runs the operator of this name whose first output has this type.
  std::vector<OwnedTensor> Run(const std::vector<Operator>& operators, std::string_view name,
                               DType output_type) {
    const auto op = std::ranges::find_if(operators, [&](const Operator& candidate) {
      return candidate.name == name && candidate.outputs[0].type == output_type;
    });
    Require(op != operators.end(), "no operator ", name, " gives ", output_type);
    outputs_.assign(output_count, OwnedTensor(output_type, {0}));
    op->create(*this)->Run(*this);
    return std::move(outputs_);
  }

 private:
  static constexpr size_t kMaxElements = size_t{1} << 18;

  std::optional<int64_t> Int(const char* name) const override {
    return Ints(name).empty() ? std::nullopt : std::optional(Ints(name)[0]);
  }
  std::span<const int64_t> Ints(const char* name) const override {
    return integers.contains(name) ? integers.at(name) : std::span<const int64_t>();
  }
  std::optional<std::string> String(const char* name) const override {
    return strings.contains(name) ? std::optional(strings.at(name)) : std::nullopt;
  }
  std::optional<float> Float(const char*) const override { return std::nullopt; }
  std::span<const float> Floats(const char*) const override { return {}; }
  std::optional<TensorView> Tensor(const char*) const override { return std::nullopt; }

  size_t InputCount() const override { return inputs.size(); }
  size_t OutputCount() const override { return output_count; }
  DType InputType(size_t index) const override { return Input(index).type; }
  std::optional<TensorView> ConstantInput(size_t) const override { return std::nullopt; }
  TensorView Input(size_t index) const override { return inputs.at(index).View(); }

  void* AllocateOutput(size_t index, const Shape& shape) const override {
    Require(shape.ElementCount() <= kMaxElements, "cannot allocate an output of shape ", shape);
    OwnedTensor& output = outputs_.at(index);
    output = OwnedTensor(output.View().type, shape, misalignment);
    return output.Elements<uint8_t>().data();
  }

  // Backwards, so that a block which writes into the next one spoils the result.
  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override {
    while (count-- != 0) task(count);
  }

  mutable std::vector<OwnedTensor> outputs_;
};

}  // namespace ortboost
