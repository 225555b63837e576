// A mask in registers, and which of its bits belongs to which row.
#include <array>
#include <utility>

#include "trees/kernels/sweep/bins.h"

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

// Calls `body` with the width of the masks for this many rows, as a constant.
template <class Body>
HWY_INLINE void WithMaskBytes(size_t rows, Body body) {
  const size_t bytes = MaskBytes(rows);
  if (bytes == 8) return body(std::integral_constant<size_t, 8>());
  if (bytes == 16) return body(std::integral_constant<size_t, 16>());
  if (bytes == 32) return body(std::integral_constant<size_t, 32>());
  body(std::integral_constant<size_t, 64>());
}

// A mask of kBytes, in as many vectors as it takes.
template <size_t kBytes>
struct RowBits {
  using Tag = hn::CappedTag<uint8_t, kBytes>;
  static constexpr size_t kPartBytes = hn::MaxLanes(Tag()), kParts = kBytes / kPartBytes;

  template <class Make>
  static HWY_INLINE RowBits Each(Make make) {
    return [&]<size_t... kPart>(std::index_sequence<kPart...>)
               HWY_ATTR { return RowBits{{make(kPart)...}}; }(std::make_index_sequence<kParts>());
  }

  static HWY_INLINE RowBits None() {
    return Each([](size_t) HWY_ATTR { return hn::Zero(Tag()); });
  }
  static HWY_INLINE RowBits All() {
    return Each([](size_t) HWY_ATTR { return hn::Set(Tag(), 0xFF); });
  }
  // These two take the index of a mask in an array.
  static HWY_INLINE RowBits Load(const uint8_t* masks, size_t index = 0) {
    const uint8_t* mask = masks + index * kBytes;
    return Each([&](size_t i) HWY_ATTR { return hn::Load(Tag(), mask + i * kPartBytes); });
  }
  HWY_INLINE void Store(uint8_t* masks, size_t index = 0) const {
    uint8_t* mask = masks + index * kBytes;
    for (size_t i = 0; i < kParts; ++i) hn::Store(parts[i], Tag(), mask + i * kPartBytes);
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

  hn::Vec<Tag> parts[kParts];
};

// Fills a vector with copies of kBytes bytes.
template <size_t kBytes>
HWY_INLINE ByteVec LoadRepeated(const uint8_t* bytes) {
  const Bytes d;
  if constexpr (kBytes == kVecBytes) {
    return hn::Load(d, bytes);
  } else if constexpr (kBytes == 8) {
    uint64_t word;
    hwy::CopyBytes<8>(bytes, &word);
    return hn::BitCast(d, hn::Set(hn::Repartition<uint64_t, Bytes>(), word));
  } else if constexpr (kBytes == 16) {
    return hn::LoadDup128(d, bytes);
  } else {
    const auto half = hn::Load(hn::CappedTag<uint8_t, kBytes>(), bytes);
    return hn::Combine(d, half, half);
  }
}

// In each byte, swaps the upper kShift bits of every 2 * kShift in `a` with the lower ones in `b`.
template <int kShift, class V>
HWY_INLINE void SwapBits(V& a, V& b) {
  const hn::DFromV<V> d8;
  const hn::Repartition<uint16_t, decltype(d8)> d;
  const auto lower = hn::Set(d, kShift == 4 ? 0x0F0F : kShift == 2 ? 0x3333 : 0x5555);
  const auto change =
      hn::And(hn::Xor(hn::ShiftRight<kShift>(hn::BitCast(d, a)), hn::BitCast(d, b)), lower);
  b = hn::Xor(b, hn::BitCast(d8, change));
  a = hn::Xor(a, hn::BitCast(d8, hn::ShiftLeft<kShift>(change)));
}

// Turns eight masks, one for each bit of a number, into a byte per row. It also does the reverse,
// because it only swaps bit j of mask i with bit i of mask j, in each of their bytes:
//
//   mask for bit 0   byte p = (bit 0 of eight rows)         to[p]          = number of one row
//   mask for bit 1   byte p = (bit 1 of the same rows)  <-> to[kBytes + p] = number of another
//   ...                                                     ...
//
// So bit j of a mask's byte p belongs to the row whose byte is at j * kBytes + p. Within each full
// vector of such bytes, the rows are in packed order: the order that x86 leaves when it packs four
// vectors of 32-bit lanes into one of bytes, and undoes when it unpacks them. With 256 bits, that
// is rows 0-3, 8-11, 16-19 and 24-27, and then rows 4-7, 12-15, 20-23 and 28-31.
template <size_t kBytes>
HWY_INLINE void Transpose(const uint8_t* from, uint8_t* to) {
  const hn::CappedTag<uint8_t, kBytes> d;
#pragma GCC unroll 1
  for (size_t offset = 0; offset < kBytes; offset += hn::Lanes(d)) {
    hn::Vec<decltype(d)> v[8];
    for (size_t i = 0; i < 8; ++i) v[i] = hn::Load(d, from + i * kBytes + offset);
    for (const size_t i : {0, 1, 2, 3}) SwapBits<4>(v[i], v[i + 4]);
    for (const size_t i : {0, 1, 4, 5}) SwapBits<2>(v[i], v[i + 2]);
    for (const size_t i : {0, 2, 4, 6}) SwapBits<1>(v[i], v[i + 1]);
    for (size_t i = 0; i < 8; ++i) hn::Store(v[i], d, to + i * kBytes + offset);
  }
}

// What Transpose makes of masks of 8 bytes, but only for one vector of rows and `count` bits.
// With so few, it is quicker to fetch each bit by itself.
HWY_INLINE void GatherBits(const uint8_t* masks, size_t count, uint8_t* numbers) {
  const Bytes d;
  static constexpr auto kBitOfRow = [] {
    std::array<uint8_t, 64> bits{};
    for (size_t i = 0; i < bits.size(); ++i) bits[i] = 1 << (i / 8);
    return bits;
  }();
  const ByteVec bit_of_row = hn::LoadU(d, kBitOfRow.data());
  ByteVec number = hn::Zero(d);
  for (size_t bit = count; bit-- > 0;) {
    const auto is_set = hn::TestBit(LoadRepeated<8>(masks + 8 * bit), bit_of_row);
    number = hn::Sub(hn::Add(number, number), hn::VecFromMask(d, is_set));
  }
  hn::Store(number, d, numbers);
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
