// The steps that the machine calls instead of keeping in line, each over one chunk.
#if defined(ORTBOOST_ELEMENTWISE_FUNCTIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_ELEMENTWISE_FUNCTIONS_INL_H_
#undef ORTBOOST_ELEMENTWISE_FUNCTIONS_INL_H_
#else
#define ORTBOOST_ELEMENTWISE_FUNCTIONS_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "elementwise/cpu/machine.h"
#include "elementwise/cpu/math-inl.h"
#include "elementwise/formulas.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::elementwise::HWY_NAMESPACE {

inline constexpr size_t kChunkSize = kVectorsPerChunk * kLanes;
static_assert(kChunkSize <= kMaxChunkSize);

// Highway's own functions are defined only for finite arguments, and Log only for positive ones.
HWY_INLINE Floats Exp(Floats x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kFloats, hn::Clamp(x, Splat(-105), Splat(89))));
}

HWY_INLINE Floats Log(Floats x) {
  const Floats zero = hn::Zero(kFloats), infinity = hn::Inf(kFloats);
  Floats result = hn::IfThenElse(hn::Lt(x, infinity), hn::Log(kFloats, x), x);
  result = hn::IfThenElse(hn::Eq(x, zero), hn::Neg(infinity), result);
  return hn::IfThenElse(hn::Lt(x, zero), hn::NaN(kFloats), result);
}

template <class T>
HWY_INLINE Floats RoundTo(Floats x) {
  return WidenLanes<T>(hn::DemoteTo(hn::Rebind<T, FloatTag>(), x));
}

template <Floats (*kFunction)(Floats)>
HWY_NOINLINE void MapChunk(const float* HWY_RESTRICT x, float* HWY_RESTRICT out) {
  ORTBOOST_UNROLL(kVectorsPerChunk)
  for (size_t i = 0; i < kChunkSize; i += kLanes) {
    hn::Store(kFunction(LoadFloats(x + i)), kFloats, out + i);
  }
}

// Two fused multiply-adds reduce the angle to within pi / 2 of a zero of the function. Without them
// it takes Highway's longer way. The polynomial is a minimax fit, within 5e-9.
template <Opcode kOpcode>
HWY_INLINE Floats Sine(Floats x) {
  constexpr bool kIsCosine = kOpcode == Opcode::kCos;
  if constexpr (!HWY_NATIVE_FMA) return kIsCosine ? hn::Cos(kFloats, x) : hn::Sin(kFloats, x);
  // Adding this rounds to an integer, whose parity is then the lowest bit.
  const Floats shifter = Splat(0x1.8p23f), inverse_pi = Splat(std::numbers::inv_pi_v<float>);
  const Floats shifted = kIsCosine ? hn::Add(hn::MulAdd(x, inverse_pi, Splat(0.5f)), shifter)
                                   : hn::MulAdd(x, inverse_pi, shifter);
  Floats half_turns = hn::Sub(shifted, shifter);
  if constexpr (kIsCosine) half_turns = hn::Sub(half_turns, Splat(0.5f));
  Floats rest = hn::NegMulAdd(half_turns, Splat(std::numbers::pi_v<float>), x);
  rest = hn::NegMulAdd(half_turns, Splat(-8.74227766e-8f), rest);
  const Floats u = hn::Mul(rest, rest);
  const Floats series =
      Polynomial(u, -0.166666567f, 8.33301246e-3f, -1.98062495e-4f, 2.59924241e-6f);
  const hn::RebindToUnsigned<FloatTag> bits;
  const Floats sign = hn::BitCast(kFloats, hn::ShiftLeft<31>(hn::BitCast(bits, shifted)));
  return hn::Xor(hn::MulAdd(hn::Mul(rest, u), series, rest), sign);
}

// Both range reductions hold up to kLimit. Larger arguments are redone one by one.
template <Opcode kOpcode>
HWY_NOINLINE void SineChunk(const float* HWY_RESTRICT x, float* HWY_RESTRICT out) {
  constexpr float kLimit = 39000;
  auto covered = hn::SetMask(kFloats, true);
  ORTBOOST_UNROLL(kVectorsPerChunk)
  for (size_t i = 0; i < kChunkSize; i += kLanes) {
    const Floats angle = LoadFloats(x + i);
    covered = hn::And(covered, hn::Le(hn::Abs(angle), Splat(kLimit)));
    hn::Store(Sine<kOpcode>(angle), kFloats, out + i);
  }
  if (hn::AllTrue(kFloats, covered)) return;
  for (size_t i = 0; i < kChunkSize; ++i) {
    if (!(std::abs(x[i]) <= kLimit)) out[i] = Evaluate(kOpcode, x[i]);
  }
}

// exp(y * log(x)) in float64, since the product magnifies the logarithm's error. Arguments outside
// that formula's domain are redone one by one.
HWY_NOINLINE void PowChunk(const float* x, const float* y, float* HWY_RESTRICT out) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  for (size_t i = 0; i < kChunkSize; i += hn::Lanes(wide)) {
    const auto logarithm = hn::Log(wide, hn::PromoteTo(wide, hn::LoadU(narrow, x + i)));
    const auto product = hn::Mul(logarithm, hn::PromoteTo(wide, hn::LoadU(narrow, y + i)));
    const auto power = hn::Exp(wide, hn::Clamp(product, hn::Set(wide, -110), hn::Set(wide, 90)));
    hn::Store(hn::DemoteTo(narrow, power), narrow, out + i);
  }
  for (size_t i = 0; i < kChunkSize; ++i) {
    if (!(x[i] > 0 && std::isfinite(x[i] + y[i]))) out[i] = Evaluate(Opcode::kPow, x[i], y[i]);
  }
}

// `out` is aligned, and overlaps neither argument.
HWY_INLINE void CallFunction(Opcode function, const float* x, const float* y, float* out) {
  // clang-format off
  switch (function) {
    case Opcode::kExp:             return MapChunk<Exp>(x, out);
    case Opcode::kLog:             return MapChunk<Log>(x, out);
    case Opcode::kSin:             return SineChunk<Opcode::kSin>(x, out);
    case Opcode::kCos:             return SineChunk<Opcode::kCos>(x, out);
    case Opcode::kTanh:            return MapChunk<Tanh>(x, out);
    case Opcode::kSigmoid:         return MapChunk<Sigmoid>(x, out);
    case Opcode::kErf:             return MapChunk<Erf>(x, out);
    case Opcode::kRoundToFloat16:  return MapChunk<RoundTo<hwy::float16_t>>(x, out);
    case Opcode::kRoundToBFloat16: return MapChunk<RoundTo<hwy::bfloat16_t>>(x, out);
    default:                       return PowChunk(x, y, out);
  }
  // clang-format on
}

}  // namespace ortboost::elementwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
