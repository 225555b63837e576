// As much of ONNX Runtime as the library's registered operators call. It hands a CUDA operator
// device tensors, a stream and scratch memory, as CUDAExecutionProvider would.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/tensor.h"

namespace ortboost {

struct HostTensor {
  DType type;
  Shape shape;
  std::vector<uint8_t> bytes;

  template <class T>
  static HostTensor Of(DType type, Shape shape, const std::vector<T>& values) {
    const auto* first = reinterpret_cast<const uint8_t*>(values.data());
    return {type, std::move(shape), {first, first + values.size() * sizeof(T)}};
  }
};

struct StandInNode {
  std::string name;
  std::vector<HostTensor> inputs;
  std::vector<DType> output_types;
  std::map<std::string, std::vector<int64_t>> integers = {};
  std::map<std::string, std::string> strings = {};
  float by = 0;
};

enum class Where { kCpu, kCuda, kOffloaded };

// Every tensor starts `misalignment` elements into an allocation that ends where the tensor does.
// Outputs start as garbage. A failed status is thrown.
std::vector<HostTensor> RunNode(const StandInNode& node, Where where, size_t misalignment = 0);

}  // namespace ortboost
