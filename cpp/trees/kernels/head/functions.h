// The elementary functions of the head's steps. libm picks its versions by CPU and by system. These
// are plain IEEE arithmetic, so their bits are the same everywhere, GPUs included, and loops over
// them vectorise.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "core/host_device.h"

namespace ortboost::trees {

// e^x for x <= 0, within 2 units in the last place, and 0 where that would be subnormal.
template <class Real>
ORTBOOST_HOST_DEVICE Real ExpOfNegative(Real x) {
  constexpr bool kIsFloat = std::is_same_v<Real, float>;
  using Bits = std::conditional_t<kIsFloat, uint32_t, uint64_t>;
  constexpr int kMantissa = std::numeric_limits<Real>::digits - 1;
  constexpr int kDegree = kIsFloat ? 7 : 13;
  constexpr Real kLowest = kIsFloat ? -87 : -708;
  // Adding this rounds to an integer and leaves it in the low bits.
  constexpr Real kRounder = Real(Bits{3} << (kMantissa - 1));
  // ln 2 in two parts, the first so short that its product with an exponent is exact.
  constexpr Real kLn2High = kIsFloat ? 0.693359375 : 0.6931471803691238;
  constexpr Real kLn2Low = kIsFloat ? -2.1219444005469057e-4 : 1.9082149292705877e-10;

  const Real shifted = x * Real(1.4426950408889634) + kRounder;
  const Real exponent = shifted - kRounder;
  const Real r = x - exponent * kLn2High - exponent * kLn2Low;
  Real series = 1;
#ifndef __CUDACC__
#pragma GCC unroll 13
#endif
  for (int term = kDegree; term > 0; --term) series = 1 + series * (r * Real(1.0 / term));
  const Bits scale = (std::bit_cast<Bits>(shifted) << kMantissa) + std::bit_cast<Bits>(Real{1});
  const Bits keep = x < kLowest ? 0 : ~Bits{0};
  return std::bit_cast<Real>(std::bit_cast<Bits>(series * std::bit_cast<Real>(scale)) & keep);
}

// e^x for any x, within 6 units in the last place. Squaring e^(x/2) reaches the whole range.
ORTBOOST_HOST_DEVICE inline double Exp(double x) {
  const double shrunk = ExpOfNegative(-std::abs(x) / 2);
  const double root = x > 0 ? 1 / shrunk : shrunk;
  return root * root;
}

// log(1 + y) for y from -0.5 to 1. It is 2 (z + z^3/3 + z^5/5 + ...), where z = y / (2 + y).
ORTBOOST_HOST_DEVICE inline double LogOfOnePlus(double y) {
  const double z = y / (2 + y);
  double series = 0;
#ifndef __CUDACC__
#pragma GCC unroll 17
#endif
  for (int power = 33; power > 0; power -= 2) series = 1.0 / power + series * (z * z);
  return 2 * z * series;
}

ORTBOOST_HOST_DEVICE inline double Log(double x) {
  using Limits = std::numeric_limits<double>;
  if (x == 0) return -Limits::infinity();
  if (!(x > 0)) return Limits::quiet_NaN();
  if (x > Limits::max()) return x;
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {  // So that the two terms below never cancel.
    mantissa *= 2;
    --exponent;
  }
  return exponent * std::numbers::ln2 + LogOfOnePlus(mantissa - 1);
}

ORTBOOST_HOST_DEVICE inline double Softplus(double x) {
  return std::max(x, 0.0) + LogOfOnePlus(ExpOfNegative(-std::abs(x)));
}

template <class Real>
ORTBOOST_HOST_DEVICE Real Sigmoid(Real x) {
  const Real small = ExpOfNegative(-std::abs(x));
  // The numerator is 1 for a positive x and `small` otherwise, written without a branch.
  return std::max(small, std::copysign(Real{1}, x)) / (1 + small);
}

// Winitzki's approximation, which defines this transform in ONNX Runtime. Near 0.5 its float32
// rounding is most of the result, so it stays in float32 whatever the scores' type.
ORTBOOST_HOST_DEVICE inline float Probit(float probability) {
  constexpr float kA = 0.147F;
  const float x = probability * 2 - 1;
  const auto log = static_cast<float>(Log((1 - x) * (1 + x)));
  const float v = 2 / (std::numbers::pi_v<float> * kA) + 0.5F * log;
  return 1.41421356F * std::copysign(std::sqrt(std::sqrt(v * v - 1 / kA * log) - v), x);
}

}  // namespace ortboost::trees
