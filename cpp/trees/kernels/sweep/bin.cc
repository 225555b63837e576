#include <array>
#include <utility>

#include "simd/config.h"
#include "trees/kernels/common/tile.h"
#include "trees/kernels/sweep/bins.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/kernels/sweep/bin.cc"
#include <hwy/foreach_target.h>

#include "simd/pick-inl.h"
#include "trees/kernels/sweep/row_bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

// For each lane, the cut of its node on a binary level of kNodes nodes.
template <size_t kNodes, class D>
ORTBOOST_UNROLL_CALLS hn::Vec<D> CutsAt(D d, const hn::TFromD<D>* level, hn::Vec<D> node) {
  constexpr size_t kLanes = hn::MaxLanes(D());
  if constexpr (kNodes == 1) {
    return hn::Set(d, level[0]);
  } else if constexpr (kVecBytes < 32 || kNodes > 8 * kLanes) {
    return hn::GatherIndex(d, level, node);
  } else if constexpr (kNodes <= kLanes) {
    return hn::TableLookupLanes(hn::LoadU(d, level), hn::IndicesFromVec(d, node));
  } else {
    const auto part = [&](size_t i) HWY_ATTR { return hn::LoadU(d, level + i * kLanes); };
    return Pick<kNodes / kLanes>(d, part, node);
  }
}

// Takes one column of a tile through kLevels binary levels, and writes the nodes that it reaches.
template <size_t kLevels, class K>
void SearchBinary(const K* HWY_RESTRICT search_keys, const K* tile, size_t group_stride,
                  size_t rows, int32_t* HWY_RESTRICT nodes) {
  const hn::CappedTag<K, kGroupRows> d;
  const hn::Rebind<int32_t, decltype(d)> d32;
  for (size_t row = 0; row < rows; row += hn::Lanes(d)) {
    const auto key = hn::Load(d, tile + row / kGroupRows * group_stride + row % kGroupRows);
    auto node = hn::Zero(d);
    const auto descend = [&](auto cuts) HWY_ATTR {
      // A true comparison is -1, so this gives 2 * node + 1 for a key above its cut.
      node = hn::Sub(hn::Add(node, node), hn::VecFromMask(d, hn::Gt(key, cuts)));
    };
    [&]<size_t... kLevel>(std::index_sequence<kLevel...>) HWY_ATTR {
      (descend(CutsAt<1 << kLevel>(d, search_keys + (1 << kLevel), node)), ...);
    }(std::make_index_sequence<kLevels>());
    if constexpr (sizeof(K) == 4) {
      hn::Store(node, d32, nodes + row);
    } else {
      hn::Store(hn::DemoteTo(d32, node), d32, nodes + row);
    }
  }
}

// Takes a group's keys through one wide level, from their nodes to those nodes' children.
template <class K>
HWY_INLINE void SearchWide(const K* level, const K* keys, int32_t* nodes) {
  constexpr size_t kCuts = CutSearch::kWideCuts;
  const hn::CappedTag<K, kCuts> d;
  const auto is_above = [&](size_t row, size_t first_cut) HWY_ATTR {
    const K* cuts = level + size_t{uint32_t(nodes[row])} * kCuts;
    return hn::Gt(hn::Set(d, keys[row]), hn::LoadU(d, cuts + first_cut));
  };
  if constexpr (kHasShuffle && sizeof(K) == 4) {
    // Eight rows are counted together. Each has eight answers of 0 or -1, which are narrowed to
    // bytes. That leaves four of a row's answers in a word of the vector's lower half, and the
    // other four in the same word of its upper half. Adding the halves, and then each word's bytes,
    // gives minus the number of cuts that the row is above. Its child is 9 * node plus that number.
    const hn::Repartition<int16_t, decltype(d)> d16;
    const hn::Repartition<int8_t, decltype(d)> d8;
    const auto one = [&](size_t row) HWY_ATTR { return hn::VecFromMask(d, is_above(row, 0)); };
    const auto two = [&](size_t row)
                         HWY_ATTR { return hn::ReorderDemote2To(d16, one(row), one(row + 1)); };
    const auto four = [&](size_t row)
                          HWY_ATTR { return hn::ReorderDemote2To(d8, two(row), two(row + 2)); };
    for (size_t row = 0; row < kGroupRows; row += 8) {
      const auto a = four(row), b = four(row + 4);
      const auto minus_counts =
          hn::SumsOf4(hn::Add(hn::ConcatLowerLower(d8, b, a), hn::ConcatUpperUpper(d8, b, a)));
      const auto node = hn::Load(d, nodes + row);
      hn::Store(hn::Sub(hn::Add(hn::ShiftLeft<3>(node), node), minus_counts), d, nodes + row);
    }
  } else {
#pragma GCC unroll 16
    for (size_t row = 0; row < kGroupRows; ++row) {
      size_t child = nodes[row] * (kCuts + 1);
      for (size_t i = 0; i < kCuts; i += hn::Lanes(d)) child += hn::CountTrue(d, is_above(row, i));
      nodes[row] = int32_t(child);
    }
  }
}

// Writes how many cuts each key of one column of a tile is above. `rows` is a multiple of
// kGroupRows.
template <class K>
void Rank(const CutSearch& search, const K* search_keys, const K* tile, size_t group_stride,
          size_t rows, int32_t* ranks) {
  static constexpr std::array kSearches = {
      SearchBinary<1, K>, SearchBinary<2, K>, SearchBinary<3, K>, SearchBinary<4, K>,
      SearchBinary<5, K>, SearchBinary<6, K>, SearchBinary<7, K>, SearchBinary<8, K>};
  kSearches[search.binary_levels - 1](search_keys, tile, group_stride, rows, ranks);

  const K* level = search_keys + search.BinarySize();
  size_t level_size = CutSearch::kWideCuts << search.binary_levels;
  for (size_t left = search.wide_levels; left > 0; --left) {
    for (size_t first = 0; first < rows; first += kGroupRows) {
      SearchWide(level, tile + first / kGroupRows * group_stride, ranks + first);
    }
    level += std::exchange(level_size, level_size * (CutSearch::kWideCuts + 1));
  }
}

// Writes eight masks: those of the rows whose rank has the bit `lowest`, the next bit, and so on.
template <size_t kBytes>
HWY_INLINE void MaskRankBits(const int32_t* ranks, size_t rows, int lowest, uint8_t* masks) {
  const hn::Repartition<int32_t, Bytes> d32;
  const hn::Repartition<int16_t, Bytes> d16;
  HWY_ALIGN_MAX uint8_t bytes[8 * kBytes];
  for (size_t row = 0; row < 8 * kBytes; row += kVecBytes) {
    const auto quarter = [&](size_t i) HWY_ATTR {
      const auto words = hn::Load(d32, ranks + row + i * kVecBytes / 4);
      return hn::And(hn::ShiftRightSame(words, lowest), hn::Set(d32, 0xFF));
    };
    const auto half = [&](size_t i) HWY_ATTR {
      return hn::ReorderDemote2To(d16, quarter(2 * i), quarter(2 * i + 1));
    };
    hn::Store(row < rows ? hn::ReorderDemote2To(Bytes(), half(0), half(1)) : hn::Zero(Bytes()),
              Bytes(), bytes + row);
  }
  Transpose<kBytes>(bytes, masks);
}

// Takes the masks of the three bits of an octal digit. Writes the masks of the rows whose digit is
// above 0, above 1, and so on to 7.
template <size_t kBytes>
HWY_INLINE void MaskDigits(const uint8_t* bits, uint8_t* above) {
  using Bits = RowBits<kBytes>;
  const Bits ones = Bits::Load(bits, 0), twos = Bits::Load(bits, 1), fours = Bits::Load(bits, 2);
  const Bits last_two_above[4] = {twos | ones, twos, twos & ones, Bits::None()};
  for (size_t i = 0; i < 4; ++i) {
    (fours | last_two_above[i]).Store(above, i);
    (fours & last_two_above[i]).Store(above, 4 + i);
  }
}

// Takes the masks of the rows whose number is above 0, 1, 2 and so on, and appends a digit to those
// numbers. A row is then above 8h + d if its number was above h, or if it was h and its digit is
// above d. `above` gets eight masks for each of the `count` in `coarse`, and may overlap the end of
// `coarse`, of which it overwrites only what has been read.
template <size_t kBytes>
HWY_INLINE void AppendDigit(const uint8_t* coarse, size_t count, const uint8_t* digit_above,
                            uint8_t* above) {
  const Bytes d;
  constexpr size_t kParts = RowBits<kBytes>::kParts, kVectors = 8 * kBytes / kVecBytes;
  ByteVec digits[kVectors], reaches[kParts];
  for (size_t i = 0; i < kVectors; ++i) digits[i] = hn::Load(d, digit_above + i * kVecBytes);
  for (ByteVec& part : reaches) part = hn::Set(d, 0xFF);
  for (size_t h = 0; h < count; ++h, above += 8 * kBytes) {
    ByteVec passes[kParts];
    for (size_t i = 0; i < kParts; ++i) {
      passes[i] = LoadRepeated<kBytes / kParts>(coarse + h * kBytes + i * kVecBytes);
    }
    ORTBOOST_UNROLL(32)
    for (size_t i = 0; i < kVectors; ++i) {
      const ByteVec mask = hn::OrAnd(passes[i % kParts], reaches[i % kParts], digits[i]);
      hn::StoreU(mask, d, above + i * kVecBytes);
    }
    for (size_t i = 0; i < kParts; ++i) reaches[i] = passes[i];
  }
}

// Writes the mask of the rows above each cut, which are those whose rank is higher than the cut's
// index. A comparison for each cut would be slow, so this reads the ranks as octal numbers, from
// their first digit to their last, and each mask takes two logical operations. For the cut 0o25:
//
//   rank > 0o25  =  first digit > 2  |  (first digit > 1  &  second digit > 5)
//
// It may write up to kSpareMasks masks beyond the last cut's.
template <size_t kBytes>
HWY_NOINLINE void MaskCuts(const int32_t* ranks, size_t rows, size_t cuts, uint8_t* above) {
  HWY_ALIGN_MAX uint8_t bits[(32 + 2) * kBytes];
  const int bit_count = int(std::bit_width(cuts));
  for (int bit = 0; bit < bit_count; bit += 8) {
    MaskRankBits<kBytes>(ranks, rows, bit, bits + bit * kBytes);
  }
  // The first digit may reach two bits further.
  for (const int extra : {0, 1})
    RowBits<kBytes>::None().Store(bits, (bit_count + 7) / 8 * 8 + extra);

  // Each round's masks end where the last round's will, so that they need no memory of their own.
  uint8_t* const end = above + (cuts + kSpareMasks) * kBytes;
  uint8_t* coarse = end - kBytes;
  RowBits<kBytes>::None().Store(coarse);
  for (int bit = (bit_count - 1) / 3 * 3; bit >= 0; bit -= 3) {
    HWY_ALIGN_MAX uint8_t digit_above[8 * kBytes];
    MaskDigits<kBytes>(bits + bit * kBytes, digit_above);
    const size_t count = (cuts >> bit >> 3) + 1;
    uint8_t* const finer = bit == 0 ? above : end - 8 * count * kBytes;
    AppendDigit<kBytes>(coarse, count, digit_above, finer);
    coarse = finer;
  }
}

// Writes the masks of the tests that have several cuts. See Bins::derived.
template <size_t kBytes>
HWY_NOINLINE void Derive(const Lists<uint32_t>& derived, uint8_t* masks) {
  using Bits = RowBits<kBytes>;
  for (size_t i = 0; i < derived.size(); ++i) {
    const std::span<const uint32_t> list = derived[i];
    Bits odd = Bits::None();
#pragma GCC unroll 4
    for (const uint32_t mask : list.subspan(1)) odd = odd ^ Bits::Load(masks, mask);
    odd.Store(masks, list[0]);
  }
}

template <class Real>
void BinBlock(const Bins<Real>& bins, const Matrix& input, uint8_t* masks) {
  // A cache line of each row is converted at a time. The spare column keeps the groups of the tile
  // from competing for the same places in the cache.
  constexpr size_t kColumns = 64 / sizeof(Real), kGroupStride = (kColumns + 1) * kGroupRows;
  HWY_ALIGN_MAX int32_t ranks[kSweepRows] = {};
  HWY_ALIGN_MAX Key<Real> tile[kSweepRows / kGroupRows * kGroupStride];
  uint8_t* next = masks;
  for (size_t first = 0; first < bins.columns.size(); first += kColumns) {
    const size_t count = std::min(kColumns, bins.columns.size() - first);
    FillTile<Real>(input, std::span(bins.columns).subspan(first, count), tile, kGroupStride);
    for (size_t i = 0; i < count; ++i) {
      const CutSearch& search = bins.searches[first + i];
      Rank(search, &bins.search_keys[search.first_key], tile + i * kGroupRows, kGroupStride,
           TileSize(input.rows, 1), ranks);
      WithMaskBytes(input.rows, [&](auto bytes) HWY_ATTR {
        MaskCuts<bytes>(ranks, input.rows, search.cuts, next);
        next += search.cuts * bytes;
      });
    }
  }
  WithMaskBytes(input.rows, [&](auto bytes) HWY_ATTR { Derive<bytes>(bins.derived, masks); });
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "simd/targets.h"

namespace ortboost::trees {

uint32_t MaxBinaryLevels(size_t key_bytes) {
  if (simd::VectorBytes() < 64) return key_bytes == 4 ? 6 : 5;
  return key_bytes == 4 ? 8 : 7;
}

template <class Real>
void Bin(const Bins<Real>& bins, const Matrix& input, uint8_t* masks) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(BinBlock<Real>)(bins, input, masks);
}

template void Bin(const Bins<float>&, const Matrix&, uint8_t*);
template void Bin(const Bins<double>&, const Matrix&, uint8_t*);

}  // namespace ortboost::trees
#endif
