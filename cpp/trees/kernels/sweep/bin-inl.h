// Step 1 of the sweep: from a block of rows to a mask for every test.
#include <utility>

#include "simd/scratch.h"
#include "trees/kernels/common/tile.h"
#include "trees/kernels/sweep/sweep.h"

#if defined(ORTBOOST_TREES_BIN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_BIN_INL_H
#undef ORTBOOST_TREES_BIN_INL_H
#else
#define ORTBOOST_TREES_BIN_INL_H
#endif

#include "trees/kernels/sweep/row_bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

// Element `node` % kSize of a table, for each lane.
template <size_t kSize, class D>
HWY_INLINE hn::Vec<D> Pick(D d, const hn::TFromD<D>* table, hn::Vec<D> node) {
  constexpr size_t kLanes = hn::MaxLanes(D());
  if constexpr (kSize == 1) {
    return hn::Set(d, table[0]);
  } else if constexpr (kLanes < 8 || kSize > 8 * kLanes) {
    return hn::GatherIndex(d, table, node);
  } else if constexpr (kSize <= kLanes) {
    return hn::TableLookupLanes(hn::LoadU(d, table), hn::IndicesFromVec(d, node));
  } else if constexpr (kSize == 2 * kLanes) {
    return hn::TwoTablesLookupLanes(d, hn::LoadU(d, table), hn::LoadU(d, table + kLanes),
                                    hn::IndicesFromVec(d, hn::And(node, hn::Set(d, kSize - 1))));
  } else {
    return hn::IfThenElse(hn::TestBit(node, hn::Set(d, kSize / 2)),
                          Pick<kSize / 2>(d, table + kSize / 2, node),
                          Pick<kSize / 2>(d, table, node));
  }
}

// Takes kLevels binary levels for one column of a tile.
template <size_t kLevels, class K>
void SearchBinary(const K* HWY_RESTRICT search_keys, const K* tile, size_t group_stride,
                  size_t rows, int32_t* HWY_RESTRICT nodes) {
  const hn::CappedTag<K, kGroupRows> d;
  const hn::Rebind<int32_t, decltype(d)> d32;
  for (size_t row = 0; row < rows; row += hn::Lanes(d)) {
    const auto key = hn::Load(d, tile + row / kGroupRows * group_stride + row % kGroupRows);
    auto node = hn::Zero(d);
    const auto descend = [&](auto cuts) HWY_ATTR {
      node = hn::Sub(hn::Add(node, node), hn::VecFromMask(d, hn::Gt(key, cuts)));
    };
    [&]<size_t... kLevel>(std::index_sequence<kLevel...>) HWY_ATTR {
      (descend(Pick<1 << kLevel>(d, search_keys + (1 << kLevel), node)), ...);
    }(std::make_index_sequence<kLevels>());
    if constexpr (sizeof(K) == 4) {
      hn::Store(node, d32, nodes + row);
    } else {
      hn::Store(hn::DemoteTo(d32, node), d32, nodes + row);
    }
  }
}

template <class K>
HWY_INLINE size_t SearchWide(const K* level, size_t node, K key) {
  const hn::CappedTag<K, CutSearch::kWideCuts> d;
  size_t child = node * (CutSearch::kWideCuts + 1);
  for (size_t i = 0; i < CutSearch::kWideCuts; i += hn::Lanes(d)) {
    child += hn::CountTrue(
        d, hn::Gt(hn::Set(d, key), hn::LoadU(d, level + node * CutSearch::kWideCuts + i)));
  }
  return child;
}

// Ranks one column of a tile among its cuts. `rows` is a multiple of kGroupRows.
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
      const K* keys = tile + first / kGroupRows * group_stride;
#pragma GCC unroll 16
      for (size_t i = 0; i < kGroupRows; ++i) {
        ranks[first + i] = int32_t(SearchWide(level, ranks[first + i], keys[i]));
      }
    }
    level += std::exchange(level_size, level_size * (CutSearch::kWideCuts + 1));
  }
}

// Writes a mask for each of the eight bits of the ranks from `shift` up.
HWY_INLINE void SliceRanks(const int32_t* ranks, size_t rows, int shift, RowMask* bits) {
  const hn::Repartition<int32_t, Bytes> d32;
  const hn::Repartition<int16_t, Bytes> d16;
  HWY_ALIGN uint8_t bytes[kSweepRows];
  for (size_t row = 0; row < kSweepRows; row += kVecBytes) {
    const auto quarter = [&](size_t i) HWY_ATTR {
      const auto words = hn::Load(d32, ranks + row + i * kVecBytes / 4);
      return hn::And(hn::ShiftRightSame(words, shift), hn::Set(d32, 0xFF));
    };
    const auto half = [&](size_t i) HWY_ATTR {
      return hn::ReorderDemote2To(d16, quarter(2 * i), quarter(2 * i + 1));
    };
    hn::Store(row < rows ? hn::ReorderDemote2To(Bytes(), half(0), half(1)) : hn::Zero(Bytes()),
              Bytes(), bytes + row);
  }
  Transpose(bytes, bits->bytes.data());
}

// Writes the mask of the rows above each cut. Ranks halve into ranges as a lopsided tree's leaves
// do, with their own bits for tests, and above[i] is that tree's R[i + 1].
HWY_INLINE void MaskCuts(const int32_t* ranks, size_t rows, size_t cuts, RowMask* above) {
  RowMask bits[8];
  const int highest = int(std::bit_width(cuts)) - 1;
  for (int bit = highest; bit >= 0; --bit) {
    if (bit == highest || bit % 8 == 7) SliceRanks(ranks, rows, bit / 8 * 8, bits);
    const RowBits test = RowBits::Load(bits + bit % 8);
    const size_t half = size_t{1} << bit;
    RowBits lo = RowBits::All();
    size_t mid = half - 1;
    for (; mid + half < cuts; mid += 2 * half) {
      const RowBits hi = RowBits::Load(above + mid + half);
      (hi | (lo & test)).Store(above + mid);
      lo = hi;
    }
    if (mid < cuts) (lo & test).Store(above + mid);
  }
}

// Returns the masks, which live in `scratch`.
template <class Real>
const RowMask* Bin(const SweepPlan<Real>& plan, const Matrix& input, simd::Scratch& scratch) {
  // A cache line of each row at a time.
  constexpr size_t kColumns = 64 / sizeof(Real), kGroupStride = (kColumns + 1) * kGroupRows;
  RowMask* const masks = scratch.Reserve<RowMask>(plan.cut_count + plan.derived.size());
  HWY_ALIGN int32_t ranks[kSweepRows] = {};
  HWY_ALIGN Key<Real> tile[kSweepRows / kGroupRows * kGroupStride];
  RowMask* next = masks;
  for (size_t first = 0; first < plan.columns.size(); first += kColumns) {
    const size_t count = std::min(kColumns, plan.columns.size() - first);
    FillTile<Real>(input, std::span(plan.columns).subspan(first, count), tile, kGroupStride);
    for (size_t i = 0; i < count; ++i) {
      const CutSearch& search = plan.searches[first + i];
      Rank(search, &plan.search_keys[search.first_key], tile + i * kGroupRows, kGroupStride,
           TileSize(input.rows, 1), ranks);
      MaskCuts(ranks, input.rows, search.cuts, next);
      next += search.cuts;
    }
  }
  for (size_t i = 0; i < plan.derived.size(); ++i) {
    const std::span<const uint32_t> list = plan.derived[i];
    RowBits odd = RowBits::None();
#pragma GCC unroll 4
    for (const uint32_t mask : list.subspan(1)) odd = odd ^ RowBits::Load(masks + mask);
    odd.Store(masks + list[0]);
  }
  return masks;
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
