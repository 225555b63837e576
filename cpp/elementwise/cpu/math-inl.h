// The transcendental functions on vectors. docs/reference/expression-format.md gives their
// accuracy.
#if defined(ORTBOOST_ELEMENTWISE_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_ELEMENTWISE_MATH_INL_H_
#undef ORTBOOST_ELEMENTWISE_MATH_INL_H_
#else
#define ORTBOOST_ELEMENTWISE_MATH_INL_H_
#endif

#include "simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::elementwise::HWY_NAMESPACE {
using namespace simd::HWY_NAMESPACE;

// These two keep a NaN in `x`. x86's own instructions do so for their second operand.
HWY_INLINE Floats AtLeast(Floats x, Floats low) {
  return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(hn::Lt(x, low), low, x);
}
HWY_INLINE Floats AtMost(Floats x, Floats high) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(hn::Gt(x, high), high, x);
}

// The coefficients start with the constant term.
template <class... Rest>
HWY_INLINE Floats Polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(first));
  }
}

struct Exponential {
  Floats scale;
  Floats rest;
};

// exp(kSign * x) as scale * exp(kSign * rest), with |rest| <= ln 2 / 2, for |x| <= 89. It gives up
// the two ends of the range to take half the instructions of a full exp: the scale is 0 below
// -87.7, and infinite above 88.4.
template <int kSign>
HWY_INLINE Exponential SplitExp(Floats x) {
  constexpr float kS = kSign;
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, here with float's bias.
  const Floats shifter = Splat(0x1.8p23f + 127);
  const Floats shifted = hn::MulAdd(x, Splat(kS * 1.44269504f), shifter);
  const Floats power = hn::Sub(shifted, shifter);
  // ln 2 in two parts, the first so short that its product is exact.
  Floats rest = hn::NegMulAdd(power, Splat(kS * 0.693359375f), x);
  rest = hn::NegMulAdd(power, Splat(kS * -2.12194440e-4f), rest);
  const hn::RebindToUnsigned<FloatTag> bits;
  return {hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, shifted))), rest};
}

// For x <= 0 or NaN. The polynomial is a minimax fit, within 1e-7.
HWY_INLINE Floats ExpOfNegative(Floats x) {
  const auto [scale, rest] = SplitExp<1>(AtLeast(x, Splat(-88)));
  return hn::Mul(scale, Polynomial(rest, 1, 0.999999702f, 0.499991447f, 0.166676402f, 0.0418983921f,
                                   0.00829022937f));
}

// Pade's exp(-r) = (even - odd) / (even + odd), of degree 3, shares the sigmoid's own division. No
// subtraction from 1, so small results are as accurate as large ones, down to 1e-37.
HWY_INLINE Floats Sigmoid(Floats x) {
  const auto [scale, r] = SplitExp<-1>(AtMost(AtLeast(x, Splat(-89)), Splat(88)));
  const Floats even = hn::MulAdd(r, r, Splat(10));
  const Floats odd_over_r = hn::MulAdd(even, Splat(1.0f / 12), Splat(25.0f / 6));
  const Floats sum = hn::MulAdd(r, odd_over_r, even);
  return hn::Div(sum, hn::MulAdd(scale, hn::NegMulAdd(r, odd_over_r, even), sum));
}

// Completes an odd function that is exactly 1 beyond `limit`, and `value` within it.
HWY_INLINE Floats Saturate(Floats x, float limit, Floats value) {
  const Floats one = Splat(1);
  return hn::CopySignToAbs(
      hn::IfThenElse(hn::Gt(hn::Abs(x), Splat(limit)), one, AtMost(hn::Abs(value), one)), x);
}

// This and Erf are minimax rational fits, within 2e-8 before rounding.
HWY_INLINE Floats Tanh(Floats x) {
  const Floats u = hn::Mul(x, x);
  const Floats p = Polynomial(u, 1, 0.133810267f, 3.4955896e-3f, 2.06091063e-5f, 1.33546916e-8f);
  const Floats q = Polynomial(u, 1, 0.467143416f, 2.58769877e-2f, 3.28563736e-4f, 7.77657135e-7f);
  return Saturate(x, 9, hn::Div(hn::Mul(x, p), q));
}

HWY_INLINE Floats Erf(Floats x) {
  const Floats u = hn::Mul(x, x);
  const Floats p = Polynomial(u, 1.12837911f, 0.189667523f, 5.26681766e-2f, 3.73837654e-3f,
                              2.85062997e-4f, 2.06646951e-6f);
  const Floats q =
      Polynomial(u, 1, 0.501421273f, 0.113819249f, 1.49143385e-2f, 1.15738378e-3f, 3.82700237e-5f);
  return Saturate(x, 3.9f, hn::Div(hn::Mul(x, p), q));
}

}  // namespace ortboost::elementwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
