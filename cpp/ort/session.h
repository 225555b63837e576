#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace ortboost::ort {

// Runs a model through ONNX Runtime's C API with nothing in between, on default options.
// This header needs none of ONNX Runtime's, and nothing links to it: it is opened at run time.
class Session {
 public:
  struct Input {
    TensorView tensor;
    size_t byte_count = 0;
  };
  struct Output {
    TensorView tensor;
    std::shared_ptr<void> owner;  // Keeps the data alive, also after the session is gone.
  };

  Session(const std::string& runtime_library, std::string_view model,
          const std::vector<std::string>& operator_libraries);

  // Inputs and outputs are in the model's order, and neither is copied: an input that is also an
  // output comes back as the caller's memory. Calls may overlap.
  std::vector<Output> Run(std::span<const Input> inputs) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace ortboost::ort
