// Shapes as they are known while a model loads.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ortboost {

// A size, a name that stands for one, or neither.
struct Dimension {
  int64_t size = -1;
  std::string name = {};

  bool HasSize() const { return size >= 0; }
  bool IsKnown() const { return HasSize() || !name.empty(); }
  bool operator==(const Dimension&) const = default;
};

using SymbolicShape = std::vector<Dimension>;

// ONNX broadcasting. Throws if two sizes conflict.
SymbolicShape Broadcast(const SymbolicShape& a, const SymbolicShape& b);

}  // namespace ortboost
