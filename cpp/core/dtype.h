#pragma once

#include <array>
#include <cstddef>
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

// The types T of the fused operators, which all compute in float32.
inline constexpr std::array kFloatTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};

// Bytes per element, or 0 for a type without a fixed size or a name above.
constexpr size_t SizeOf(DType type) {
  switch (type) {
    case DType::kUint8:
    case DType::kBool:
      return 1;
    case DType::kFloat16:
    case DType::kBFloat16:
      return 2;
    case DType::kFloat32:
    case DType::kInt32:
      return 4;
    case DType::kInt64:
    case DType::kFloat64:
      return 8;
    default:
      return 0;
  }
}

std::ostream& operator<<(std::ostream& out, DType type);

}  // namespace ortboost
