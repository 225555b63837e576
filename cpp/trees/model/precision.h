#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace ortboost::trees {

// The floating-point type that some arithmetic is done in. These numbers are stored in files.
enum class Precision : uint8_t {
  kFloat32,
  kFloat64,
  kOfInput,   // float64 for a float64 input, and float32 for any other.
  kOfOutput,  // That of the scores which the caller asks for.
};

inline bool IsFloat32(double value) {
  return std::isnan(value) || static_cast<double>(static_cast<float>(value)) == value;
}

// The largest Real that is not above `value`. For a Real x, `x <= value` and `x > value` keep their
// answers when this replaces `value`.
template <class Real>
Real RoundDown(double value) {
  const auto nearest = static_cast<Real>(value);
  constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  return nearest > value ? std::nextafter(nearest, -kInfinity) : nearest;
}

// The smallest Real that is not below `value`, which does the same for `x < value` and `x >=
// value`.
template <class Real>
Real RoundUp(double value) {
  return -RoundDown<Real>(-value);
}

}  // namespace ortboost::trees
