// A RowMask in registers, and which of its bits belongs to which row.
#include <utility>

#include "trees/sweep.h"

#if defined(ORTBOOST_TREES_ROW_BITS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_ROW_BITS_INL_H
#undef ORTBOOST_TREES_ROW_BITS_INL_H
#else
#define ORTBOOST_TREES_ROW_BITS_INL_H
#endif

#include "trees/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

inline constexpr size_t kVecsPerMask = sizeof(RowMask) / kVecBytes;

// Bit j of the mask's bytes holds rows 64j to 64j + 63. Widening bytes to words works inside
// 128-bit blocks, which shuffles the rows of a wider vector. The bytes are assigned in the inverse
// order, so rows come out in theirs. Within a group of 16 rows, offsets add.
constexpr uint8_t BitOfRow(size_t row) { return uint8_t(1 << (row / sizeof(RowMask))); }
constexpr size_t ByteOfRow(size_t row) {
  constexpr size_t kWords = kVecBytes / 4;
  const size_t lane = row % kVecBytes;
  return row % sizeof(RowMask) - lane + lane % kWords / 4 * 16 + lane / kWords * 4 + lane % 4;
}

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

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
