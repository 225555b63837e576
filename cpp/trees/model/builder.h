// What the readers share: turning nodes in a file's own order into a Forest's.
#pragma once

#include <functional>
#include <string>

#include "trees/onnx/read.h"

namespace ortboost::trees {

// Numbers that a node holds as a list of floats, or as a float32 or float64 tensor.
class Reals {
 public:
  Reals() = default;
  explicit Reals(std::span<const float> floats) : floats_(floats) {}
  Reals(const TensorView& tensor, const std::string& name);

  size_t size() const { return is_double() ? doubles_.size() : floats_.size(); }
  double operator[](size_t i) const { return is_double() ? doubles_[i] : floats_[i]; }
  bool is_double() const { return !doubles_.empty(); }

 private:
  std::span<const float> floats_;
  std::span<const double> doubles_;
};

void RequireLength(const std::string& name, size_t found, const std::string& like, size_t expected);
uint32_t CheckedFeature(int64_t feature, const std::function<std::string()>& node);
uint32_t CheckedTargetCount(int64_t targets);

// Takes a reading whose splits are in any order, with every reference in range and sets unsorted.
// Orders the splits, drops what no root reaches, folds chains of equality tests into sets and
// shares equal leaves. `name` describes a split, for the error about a cycle.
void Arrange(Reading& reading, const std::function<std::string(size_t)>& name);

// Records the disputes that depend on which targets an arranged forest's leaves vote for.
void DisputeVotes(Reading& reading);

}  // namespace ortboost::trees
