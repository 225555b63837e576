#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/host_device.h"

namespace ortboost::trees {

// e^x for x <= 0, within 2 units in the last place, and 0 where that would be subnormal.
// libm picks its exp by CPU. This one is plain IEEE arithmetic, so its bits are the same everywhere
// and loops over it vectorise.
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

}  // namespace ortboost::trees
