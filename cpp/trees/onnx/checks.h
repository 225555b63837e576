// What the readers of both generations of ONNX's tree operators check.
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
  // A float64 tensor makes all of the forest's numbers float64.
  Reals(const TensorView& tensor, const std::string& name, Forest& forest);

  size_t size() const { return doubles_.empty() ? floats_.size() : doubles_.size(); }
  double operator[](size_t i) const { return doubles_.empty() ? floats_[i] : doubles_[i]; }

 private:
  std::span<const float> floats_;
  std::span<const double> doubles_;
};

void RequireLength(const std::string& name, size_t found, const std::string& like, size_t expected);
uint32_t CheckedFeature(int64_t feature, const std::function<std::string()>& node);
uint32_t CheckedTargetCount(int64_t targets);

// Records the disputes that depend on which outputs the leaves vote for.
void DisputeVotes(NodeContent& content);

}  // namespace ortboost::trees
