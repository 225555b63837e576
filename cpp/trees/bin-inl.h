// Step 1 of the sweep: from a block of rows to a mask for every test.
#include <utility>

#include "trees/scratch.h"
#include "trees/sweep.h"
#include "trees/tile.h"

#if defined(ORTBOOST_TREES_BIN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_BIN_INL_H
#undef ORTBOOST_TREES_BIN_INL_H
#else
#define ORTBOOST_TREES_BIN_INL_H
#endif

#include "trees/row_bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

// Element `node` of binary level kLevel, for each lane.
template <size_t kLevel, class D>
HWY_INLINE hn::Vec<D> LevelCuts(D d, const hn::TFromD<D>* search_keys, hn::Vec<D> node) {
  constexpr size_t kSize = size_t{1} << kLevel, kLanes = hn::MaxLanes(D());
  const hn::TFromD<D>* level = search_keys + kSize;
  if constexpr (kLevel == 0) {
    return hn::Set(d, level[0]);
  } else if constexpr (kLanes < 8) {
    return hn::GatherIndex(d, level, node);
  } else if constexpr (kSize <= kLanes) {
    return hn::TableLookupLanes(hn::LoadU(d, level), hn::IndicesFromVec(d, node));
  } else {
    return hn::TwoTablesLookupLanes(d, hn::LoadU(d, level), hn::LoadU(d, level + kLanes),
                                    hn::IndicesFromVec(d, node));
  }
}

// Takes kLevels binary levels for one column of a tile, and lines its keys up in row order.
template <size_t kLevels, class K>
void SearchBinary(const K* search_keys, const K* tile, size_t group_stride, size_t rows, K* keys,
                  K* nodes) {
  const hn::CappedTag<K, kGroupRows> d;
  for (size_t row = 0; row < rows; row += hn::Lanes(d)) {
    const auto key = hn::Load(d, tile + row / kGroupRows * group_stride + row % kGroupRows);
    auto node = hn::Zero(d);
    [&]<size_t... kLevel>(std::index_sequence<kLevel...>) HWY_ATTR {
      ((node = hn::Sub(hn::Add(node, node),
                       hn::VecFromMask(d, hn::Gt(key, LevelCuts<kLevel>(d, search_keys, node))))),
       ...);
    }(std::make_index_sequence<kLevels>());
    hn::Store(key, d, keys + row);
    hn::Store(node, d, nodes + row);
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

// Sets each row's bit in the mask of its rank. `rank_of` takes a row.
template <class RankOf>
HWY_INLINE void MarkRanks(size_t rows, RowMask* by_rank, RankOf rank_of) {
  for (size_t first = 0; first < rows; first += kGroupRows) {
    const uint8_t bit = BitOfRow(first);
    uint8_t* bytes = by_rank->bytes.data() + ByteOfRow(first);
#pragma GCC unroll 16
    for (size_t i = 0; i < kGroupRows; ++i) {
      bytes[rank_of(first + i) * sizeof(RowMask) + ByteOfRow(i)] |= bit;
    }
  }
}

// `by_rank` is all zeros, and is left so. `rows` is a multiple of kGroupRows.
template <class K>
void BinColumn(const CutSearch& search, const K* search_keys, const K* tile, size_t group_stride,
               size_t rows, RowMask* by_rank, RowMask* above) {
  HWY_ALIGN K keys[kSweepRows];
  HWY_ALIGN K nodes[kSweepRows];
  static constexpr std::array kSearches = {SearchBinary<1, K>, SearchBinary<2, K>,
                                           SearchBinary<3, K>, SearchBinary<4, K>,
                                           SearchBinary<5, K>};
  kSearches[search.binary_levels - 1](search_keys, tile, group_stride, rows, keys, nodes);

  if (search.wide_levels == 0) {
    MarkRanks(rows, by_rank, [&](size_t row) HWY_ATTR { return size_t(nodes[row]); });
  } else {
    const K* level = search_keys + CutSearch::kBinarySize;
    size_t level_size = CutSearch::kWideCuts << search.binary_levels;
    for (size_t i = 1; i < search.wide_levels; ++i) {
      for (size_t row = 0; row < rows; ++row)
        nodes[row] = K(SearchWide(level, nodes[row], keys[row]));
      level += std::exchange(level_size, level_size * (CutSearch::kWideCuts + 1));
    }
    MarkRanks(rows, by_rank,
              [&](size_t row) HWY_ATTR { return SearchWide(level, nodes[row], keys[row]); });
  }

  RowBits higher = RowBits::None();
  for (size_t rank = search.cuts; rank > 0; --rank) {
    higher = higher | RowBits::Load(by_rank + rank);
    higher.Store(above + rank - 1);
    RowBits::None().Store(by_rank + rank);
  }
  RowBits::None().Store(by_rank);
}

// Returns the masks, which live in `scratch`.
template <class Real>
const RowMask* Bin(const SweepPlan<Real>& plan, const Matrix& input, Scratch& scratch) {
  // A cache line of each row at a time.
  constexpr size_t kColumns = 64 / sizeof(Real), kGroupStride = (kColumns + 1) * kGroupRows;
  size_t ranks = 0;
  for (const CutSearch& search : plan.searches) ranks = std::max<size_t>(ranks, search.cuts + 1);
  const size_t mask_count = plan.cut_count + plan.derived.size();
  RowMask* const masks = scratch.Reserve<RowMask>(mask_count + ranks);
  RowMask* const by_rank = masks + mask_count;
  std::fill_n(by_rank, ranks, RowMask{});

  HWY_ALIGN Key<Real> tile[kSweepRows / kGroupRows * kGroupStride];
  RowMask* next = masks;
  for (size_t first = 0; first < plan.columns.size(); first += kColumns) {
    const size_t count = std::min(kColumns, plan.columns.size() - first);
    FillTile<Real>(input, std::span(plan.columns).subspan(first, count), tile, kGroupStride);
    for (size_t i = 0; i < count; ++i) {
      const CutSearch& search = plan.searches[first + i];
      BinColumn(search, &plan.search_keys[search.first_key], tile + i * kGroupRows, kGroupStride,
                TileSize(input.rows, 1), by_rank, next);
      next += search.cuts;
    }
  }
  for (size_t i = 0; i < plan.derived.size(); ++i) {
    const std::span<const uint32_t> list = plan.derived[i];
    RowBits odd = RowBits::None();
    for (const uint32_t mask : list.subspan(1)) odd = odd ^ RowBits::Load(masks + mask);
    odd.Store(masks + list[0]);
  }
  return masks;
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
