// What each step means, one element at a time. The vector code is tested against this, and falls
// back on it for the rare arguments that its approximations do not cover.
#pragma once

#include <cmath>

#include "core/host_device.h"
#include "elementwise/expression.h"

namespace ortboost::elementwise {

// Booleans are 0 and 1. Inputs, constants and the two roundings are left to the caller, who has the
// device's own 16-bit types; they give `x`.
ORTBOOST_HOST_DEVICE inline float Evaluate(Opcode opcode, float x, float y = 0, float z = 0) {
  const auto truth = [](bool condition) { return condition ? 1.0f : 0.0f; };
  // clang-format off
  switch (opcode) {
    case Opcode::kAdd:            return x + y;
    case Opcode::kSub:            return x - y;
    case Opcode::kMul:            return x * y;
    case Opcode::kDiv:            return x / y;
    case Opcode::kPow:            return std::pow(x, y);
    case Opcode::kMin:            return x < y || std::isnan(x) ? x : y;
    case Opcode::kMax:            return x > y || std::isnan(x) ? x : y;
    case Opcode::kNeg:            return -x;
    case Opcode::kAbs:            return std::abs(x);
    case Opcode::kSqrt:           return std::sqrt(x);
    case Opcode::kReciprocal:     return 1 / x;
    case Opcode::kExp:            return std::exp(x);
    case Opcode::kLog:            return std::log(x);
    case Opcode::kSin:            return std::sin(x);
    case Opcode::kCos:            return std::cos(x);
    case Opcode::kTanh:           return std::tanh(x);
    case Opcode::kSigmoid:        return 1 / (1 + std::exp(-x));
    case Opcode::kErf:            return std::erf(x);
    case Opcode::kRelu:           return x < 0 ? 0 : x;
    case Opcode::kLeakyRelu:      return x < 0 ? x * y : x;
    case Opcode::kClip:           return (x < y ? y : x) > z ? z : (x < y ? y : x);
    case Opcode::kEqual:          return truth(x == y);
    case Opcode::kLess:           return truth(x < y);
    case Opcode::kLessOrEqual:    return truth(x <= y);
    case Opcode::kGreater:        return truth(x > y);
    case Opcode::kGreaterOrEqual: return truth(x >= y);
    case Opcode::kNot:            return truth(x == 0);
    case Opcode::kAnd:            return truth(x != 0 && y != 0);
    case Opcode::kOr:             return truth(x != 0 || y != 0);
    case Opcode::kWhere:          return x != 0 ? y : z;
    default:                      return x;
  }
  // clang-format on
}

}  // namespace ortboost::elementwise
