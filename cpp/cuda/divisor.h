#pragma once

#include "cuda/launch.h"

namespace ortboost::cuda {

// Divides by multiplying, since a GPU has no instruction for it.
class Divisor {
 public:
  struct Result {
    size_t quotient, remainder;
  };

  Divisor() = default;
  explicit Divisor(size_t value) : value_(value), inverse_(SIZE_MAX / value) {}

  constexpr size_t value() const { return value_; }

  // The inverse is short of 2^64 / value by at most 1, so the estimate is short by at most 1.
  ORTBOOST_DEVICE Result Divide(size_t number) const {
#ifdef __CUDACC__
    const size_t estimate = __umul64hi(number, inverse_);
#else
    const auto estimate = static_cast<size_t>(__uint128_t{number} * inverse_ >> 64);
#endif
    const size_t rest = number - estimate * value_;
    return rest < value_ ? Result{estimate, rest} : Result{estimate + 1, rest - value_};
  }

 private:
  size_t value_, inverse_;
};

}  // namespace ortboost::cuda
