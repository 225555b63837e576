#include "elementwise/cpu/machine.h"

#include "simd/config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/cpu/machine.cc"
#include <hwy/foreach_target.h>

#include "elementwise/cpu/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::elementwise::HWY_NAMESPACE {
namespace {

using Accumulator = Floats[kVectorsPerChunk];

// The lanes of booleans, and the steps that have no function of the right shape in Highway.
HWY_INLINE Floats Boolean(hn::Mask<FloatTag> mask) { return hn::VecFromMask(kFloats, mask); }

HWY_INLINE Floats LoadBooleans(const uint8_t* from) {
  const hn::RebindToSigned<FloatTag> integers;
  const auto values = hn::PromoteTo(integers, hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), from));
  return Boolean(hn::RebindMask(kFloats, hn::Gt(values, hn::Zero(integers))));
}

HWY_INLINE Floats OneMinusInt32(Floats bits) {
  const hn::RebindToUnsigned<FloatTag> integers;
  return hn::BitCast(kFloats, hn::Sub(hn::Set(integers, 1), hn::BitCast(integers, bits)));
}

template <class T>
HWY_INLINE T* ChunkAt(const Operand& operand, size_t position) {
  return reinterpret_cast<T*>(operand.data + position * operand.step);
}

template <class T>
HWY_INLINE void Load(const T* from, Accumulator& accumulator) {
  ORTBOOST_UNROLL(kVectorsPerChunk)
  for (size_t v = 0; v < kVectorsPerChunk; ++v) accumulator[v] = LoadFloats(from + v * kLanes);
}

template <bool kStream, class T>
HWY_INLINE void StoreAs(const Accumulator& accumulator, T* to) {
  ORTBOOST_UNROLL(kVectorsPerChunk)
  for (size_t v = 0; v < kVectorsPerChunk; v += 2) {
    StoreFloats(accumulator[v], accumulator[v + 1], to + v * kLanes, kStream);
  }
}

template <class T>
HWY_INLINE void Store(const Accumulator& accumulator, const Operand& operand, size_t position) {
  T* to = ChunkAt<T>(operand, position);
  if (operand.stream && CanStream(to)) return StoreAs<true>(accumulator, to);
  StoreAs<false>(accumulator, to);
}

// Sets each vector `a` of the accumulator to a formula of it and of the operands M and N.
#define UPDATE(formula)                           \
  ORTBOOST_UNROLL(kVectorsPerChunk)               \
  for (size_t v = 0; v < kVectorsPerChunk; ++v) { \
    Floats& a = accumulator[v];                   \
    a = (formula);                                \
  }                                               \
  break
#define M LoadFloats(ChunkAt<float>(m, position) + v * kLanes)
#define N LoadFloats(ChunkAt<float>(n, position) + v * kLanes)

void Execute(const Program& program, const Operand* operands, size_t count) {
  const std::span<const Instruction> instructions = program.instructions;
  const size_t last = count - kChunkSize;
  Accumulator accumulator = {};
  HWY_ALIGN float returned[kChunkSize];
  for (size_t next = 0; next < count; next += kChunkSize) {
    const size_t position = HWY_MIN(next, last);
    for (const Instruction& instruction : instructions) {
      const Operand& m = operands[instruction.m];
      const Operand& n = operands[instruction.n];
      // clang-format off
      switch (instruction.action) {
        case Action::kLoad:           Load(ChunkAt<float>(m, position), accumulator); break;
        case Action::kLoadFloat16:    Load(ChunkAt<hwy::float16_t>(m, position), accumulator); break;
        case Action::kLoadBFloat16:   Load(ChunkAt<hwy::bfloat16_t>(m, position), accumulator); break;
        case Action::kLoadBool:       UPDATE(LoadBooleans(ChunkAt<uint8_t>(m, position) + v * kLanes));
        case Action::kStore:          Store<float>(accumulator, m, position); break;
        case Action::kStoreFloat16:   Store<hwy::float16_t>(accumulator, m, position); break;
        case Action::kStoreBFloat16:  Store<hwy::bfloat16_t>(accumulator, m, position); break;
        case Action::kAdd:            UPDATE(hn::Add(a, M));
        case Action::kSub:            UPDATE(hn::Sub(a, M));
        case Action::kSubFrom:        UPDATE(hn::Sub(M, a));
        case Action::kMul:            UPDATE(hn::Mul(a, M));
        case Action::kDiv:            UPDATE(hn::Div(a, M));
        case Action::kDivInto:        UPDATE(hn::Div(M, a));
        case Action::kSquare:         UPDATE(hn::Mul(a, a));
        case Action::kMin:            UPDATE(hn::IfThenElse(hn::IsNaN(a), a, AtMost(M, a)));
        case Action::kMax:            UPDATE(hn::IfThenElse(hn::IsNaN(a), a, AtLeast(M, a)));
        case Action::kNeg:            UPDATE(hn::Neg(a));
        case Action::kAbs:            UPDATE(hn::Abs(a));
        case Action::kSqrt:           UPDATE(hn::Sqrt(a));
        case Action::kReciprocal:     UPDATE(hn::Div(Splat(1), a));
        case Action::kRelu:           UPDATE(AtLeast(a, Splat(0)));
        case Action::kLeakyRelu:      UPDATE(hn::IfThenElse(hn::Lt(a, Splat(0)), hn::Mul(a, M), a));
        case Action::kClip:           UPDATE(AtMost(AtLeast(a, M), N));
        case Action::kEqual:          UPDATE(Boolean(hn::Eq(a, M)));
        case Action::kLess:           UPDATE(Boolean(hn::Lt(a, M)));
        case Action::kLessOrEqual:    UPDATE(Boolean(hn::Le(a, M)));
        case Action::kGreater:        UPDATE(Boolean(hn::Gt(a, M)));
        case Action::kGreaterOrEqual: UPDATE(Boolean(hn::Ge(a, M)));
        case Action::kNot:            UPDATE(hn::Not(a));
        case Action::kAnd:            UPDATE(hn::And(a, M));
        case Action::kOr:             UPDATE(hn::Or(a, M));
        case Action::kWhere:          UPDATE(hn::IfVecThenElse(a, M, N));
        case Action::kBoolToFloat:    UPDATE(hn::And(a, Splat(1)));
        case Action::kOneMinusInt32:  UPDATE(OneMinusInt32(a));
        // clang-format on
        case Action::kCall:
          // The accumulator is dead across the call, so it is never spilled.
          CallFunction(instruction.function, ChunkAt<float>(m, position),
                       ChunkAt<float>(n, position), returned);
          Load(returned, accumulator);
          break;
      }
    }
  }
}

#undef N
#undef M
#undef UPDATE

Machine Describe() { return {kChunkSize, Execute}; }

}  // namespace
}  // namespace ortboost::elementwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::elementwise {

HWY_EXPORT(Describe);

Machine ActiveMachine() { return HWY_DYNAMIC_DISPATCH(Describe)(); }

}  // namespace ortboost::elementwise
#endif
