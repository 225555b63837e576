// Division by a number that the host knows. A GPU has no instruction for it, so these multiply.
#pragma once

#include <bit>

#include "cuda/intrinsics.h"

namespace ortboost::cuda {

// For any numbers, in about twelve instructions.
class Divisor {
 public:
  struct Result {
    uint64_t quotient, remainder;
  };

  Divisor() = default;
  explicit Divisor(uint64_t value) : value_(value), inverse_(UINT64_MAX / value) {}

  constexpr uint64_t value() const { return value_; }

  // The inverse is short of 2^64 / value by at most 1, so the estimate is short by at most 1.
  ORTBOOST_DEVICE Result Divide(uint64_t number) const {
    const uint64_t estimate = MultiplyHigh(number, inverse_);
    const uint64_t rest = number - estimate * value_;
    return rest < value_ ? Result{estimate, rest} : Result{estimate + 1, rest - value_};
  }

 private:
  uint64_t value_, inverse_;
};

// For numbers below 2^31 and a divisor from 2 to 2^31, in two instructions.
class SmallDivisor {
 public:
  SmallDivisor() = default;
  // The multiplier is 2^(32 + shift) / value, rounded up, so it is too large by less than 1. That
  // adds less than 2^31 / 2^(32 + shift) <= 1 / value to a quotient, which never reaches the next.
  explicit SmallDivisor(uint32_t value)
      : shift_(std::bit_width(value - 1) - 1),
        multiplier_(DivideUp(uint64_t{1} << (32 + shift_), value)) {}

  ORTBOOST_DEVICE uint32_t Quotient(uint32_t number) const {
    return MultiplyHigh(number, multiplier_) >> shift_;
  }

 private:
  uint32_t shift_, multiplier_;
};

}  // namespace ortboost::cuda
