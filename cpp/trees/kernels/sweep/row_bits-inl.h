// A RowMask in registers, and which of its bits belongs to which row.
#include <utility>

#include "trees/kernels/sweep/sweep.h"

#if defined(ORTBOOST_TREES_ROW_BITS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_ROW_BITS_INL_H
#undef ORTBOOST_TREES_ROW_BITS_INL_H
#else
#define ORTBOOST_TREES_ROW_BITS_INL_H
#endif

#include "simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

using namespace simd::HWY_NAMESPACE;

inline constexpr size_t kVecsPerMask = sizeof(RowMask) / kVecBytes;

struct RowBits {
  template <class Make>
  static HWY_INLINE RowBits Each(Make make) {
    return [&]<size_t... kPart>(std::index_sequence<kPart...>) HWY_ATTR {
      return RowBits{{make(kPart)...}};
    }(std::make_index_sequence<kVecsPerMask>());
  }

  static HWY_INLINE RowBits None() {
    return Each([](size_t) HWY_ATTR { return hn::Zero(Bytes()); });
  }
  static HWY_INLINE RowBits All() {
    return Each([](size_t) HWY_ATTR { return hn::Set(Bytes(), 0xFF); });
  }
  // `words` is an offset in 8-byte words.
  static HWY_INLINE RowBits Load(const RowMask* masks, size_t words = 0) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(masks) + 8 * words;
    return Each([&](size_t i) HWY_ATTR { return hn::Load(Bytes(), bytes + i * kVecBytes); });
  }
  HWY_INLINE void Store(RowMask* masks, size_t words = 0) const {
    auto* bytes = reinterpret_cast<uint8_t*>(masks) + 8 * words;
    for (size_t i = 0; i < kVecsPerMask; ++i) hn::Store(parts[i], Bytes(), bytes + i * kVecBytes);
  }

  HWY_INLINE RowBits operator&(const RowBits& other) const {
    return Each([&](size_t i) HWY_ATTR { return hn::And(parts[i], other.parts[i]); });
  }
  HWY_INLINE RowBits operator|(const RowBits& other) const {
    return Each([&](size_t i) HWY_ATTR { return hn::Or(parts[i], other.parts[i]); });
  }
  HWY_INLINE RowBits operator^(const RowBits& other) const {
    return Each([&](size_t i) HWY_ATTR { return hn::Xor(parts[i], other.parts[i]); });
  }

  ByteVec parts[kVecsPerMask];
};

// Swaps the kShift x kShift blocks off the diagonal of the bit matrices that span a and b.
template <int kShift>
HWY_INLINE void SwapBits(ByteVec& a, ByteVec& b) {
  const hn::Repartition<uint16_t, Bytes> d;
  const auto low = hn::Set(d, kShift == 4 ? 0x0F0F : kShift == 2 ? 0x3333 : 0x5555);
  const auto change =
      hn::And(hn::Xor(hn::ShiftRight<kShift>(hn::BitCast(d, a)), hn::BitCast(d, b)), low);
  b = hn::Xor(b, hn::BitCast(Bytes(), change));
  a = hn::Xor(a, hn::BitCast(Bytes(), hn::ShiftLeft<kShift>(change)));
}

// Turns eight masks, one per bit of a number, into a byte per row, or the reverse.
//
// Bit j of a mask's bytes therefore holds rows 64j to 64j + 63. Their order among the bytes is the
// one that packing 32-bit lanes leaves and unpacking undoes: both work inside 128-bit blocks.
HWY_INLINE void Transpose(const uint8_t* from, uint8_t* to) {
  for (size_t offset = 0; offset < sizeof(RowMask); offset += kVecBytes) {
    ByteVec v[8];
    for (size_t i = 0; i < 8; ++i) v[i] = hn::Load(Bytes(), from + i * sizeof(RowMask) + offset);
    for (const size_t i : {0, 1, 2, 3}) SwapBits<4>(v[i], v[i + 4]);
    for (const size_t i : {0, 1, 4, 5}) SwapBits<2>(v[i], v[i + 2]);
    for (const size_t i : {0, 2, 4, 6}) SwapBits<1>(v[i], v[i + 1]);
    for (size_t i = 0; i < 8; ++i) hn::Store(v[i], Bytes(), to + i * sizeof(RowMask) + offset);
  }
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
