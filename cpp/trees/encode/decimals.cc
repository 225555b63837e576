#include "trees/encode/decimals.h"

#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>

namespace ortboost::trees {
namespace {

using Uint128 = __uint128_t;

constexpr int kMostPlaces = 38;
// A float64 holds every integer up to the first of these, and every power of ten up to the second.
constexpr uint64_t kLargestExactInteger = uint64_t{1} << 53;
constexpr int kMostExactPlaces = 22;

// Long division, which goes on until it has more bits than a float64 keeps. The last of them is
// then set if anything remains, so that the quotient rounds as the true one does.
double NearestQuotient(Uint128 dividend, Uint128 divisor) {
  constexpr int kStepBits = 32;  // The divisor leaves room for these.
  Uint128 quotient = dividend / divisor, rest = dividend % divisor;
  int exponent = 0;
  for (; rest != 0 && quotient < 4 * kLargestExactInteger; exponent -= kStepBits) {
    rest <<= kStepBits;
    quotient = quotient << kStepBits | rest / divisor;
    rest %= divisor;
  }
  return std::ldexp(double(quotient | (rest != 0 ? 1 : 0)), exponent);
}

}  // namespace

std::optional<int> ScaleOfDecimal128(std::string_view format) {
  if (!format.starts_with("d:")) return std::nullopt;
  format.remove_prefix(format.find(',') + 1);
  if (format.ends_with(",128")) format.remove_suffix(4);
  int scale = 0;
  const char *begin = std::to_address(format.begin()), *end = std::to_address(format.end());
  const bool is_number = std::from_chars(begin, end, scale).ptr == end;
  return is_number && std::abs(scale) <= kMostPlaces ? std::optional(scale) : std::nullopt;
}

void ReadDecimals(const void* cells, size_t first, int scale, std::span<double> out) {
  // A power of ten is one of five, which needs fewer bits, times one of two, which is exact.
  Uint128 fives = 1;
  for (int place = 0; place < std::abs(scale); ++place) fives *= 5;
  const auto rounded_fives = double(fives);
  const double twos = std::ldexp(1.0, -scale);
  const auto magnitude_of = [&](Uint128 integer) {
    if (scale < 0) return double(integer) * rounded_fives * twos;
    const bool is_exact = integer <= kLargestExactInteger && scale <= kMostExactPlaces;
    return (is_exact ? double(int64_t(integer)) / rounded_fives : NearestQuotient(integer, fives)) *
           twos;
  };
  for (size_t i = 0; i < out.size(); ++i) {
    Uint128 bits = 0;  // In two's complement.
    std::memcpy(&bits, static_cast<const char*>(cells) + (first + i) * sizeof bits, sizeof bits);
    const bool is_negative = bits >> 127 != 0;
    out[i] = is_negative ? -magnitude_of(-bits) : magnitude_of(bits);
  }
}

}  // namespace ortboost::trees
