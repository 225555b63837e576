#pragma once

#include <iosfwd>

namespace ortboost {

// Element types, numbered as in ONNX. Other ONNX codes may appear in a value of this type.
enum class DType : int {
  kAny = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kBFloat16 = 16,
};

std::ostream& operator<<(std::ostream& out, DType type);

}  // namespace ortboost
