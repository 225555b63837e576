// Which way rows go at each of a tree's tests. See RowTest.
#if defined(ORTBOOST_TREES_EXPLAIN_ROUTE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_EXPLAIN_ROUTE_INL_H
#undef ORTBOOST_TREES_EXPLAIN_ROUTE_INL_H
#else
#define ORTBOOST_TREES_EXPLAIN_ROUTE_INL_H
#endif

#include <hwy/highway.h>

#include "trees/explain/plan.h"
#include "trees/kernels/common/tile.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

HWY_INLINE bool IsAboveOddCount(int64_t key, std::span<const int64_t> cuts) {
  // The position is that of the last cut below the key.
  return key > cuts[0] && PositionOf(cuts, key - 1) % 2 == 0;
}

// One row's keys. Its masks hold all rows or none.
struct RowKeys {
  const int64_t* keys;

  HWY_INLINE RowMask Above(size_t column, int64_t cut) const {
    return -RowMask{keys[column] > cut};
  }
  RowMask AboveOddCount(size_t column, std::span<const int64_t> cuts) const {
    return -RowMask{IsAboveOddCount(keys[column], cuts)};
  }
};

// A block's keys, as a tile.
template <class K>
struct BlockKeys {
  const K* tile;
  size_t group_stride;

  HWY_INLINE RowMask Above(size_t column, int64_t cut) const {
    const hn::CappedTag<K, kGroupRows> d;
    const auto cuts = hn::Set(d, K(cut));
    RowMask mask = 0;
    ORTBOOST_UNROLL(32)
    for (size_t row = 0; row < kBlockRows; row += hn::MaxLanes(d)) {
      mask |= hn::BitsFromMask(d, hn::Gt(hn::Load(d, At(column, row)), cuts)) << row;
    }
    return mask;
  }

  RowMask AboveOddCount(size_t column, std::span<const int64_t> cuts) const {
    // With this many cuts, a search for each row takes about as long as comparing with them all.
    constexpr size_t kManyCuts = 24 * hn::MaxLanes(hn::CappedTag<K, kGroupRows>());
    RowMask mask = 0;
    if (cuts.size() < kManyCuts) {
      for (const int64_t cut : cuts) mask ^= Above(column, cut);
      return mask;
    }
    for (size_t row = 0; row < kBlockRows; ++row) {
      mask |= RowMask{IsAboveOddCount(*At(column, row), cuts)} << row;
    }
    return mask;
  }

  HWY_INLINE const K* At(size_t column, size_t row) const {
    return tile + row / kGroupRows * group_stride + column * kGroupRows + row % kGroupRows;
  }
};

template <class Keys>
void Route(std::span<const RowTest> tests, const Lists<int64_t>& cut_lists, const Keys keys,
           RowMask* HWY_RESTRICT masks) {
  masks[0] = kAllRows;
  for (size_t i = 1; i < tests.size(); ++i) {
    const RowTest test = tests[i];
    const RowMask right = test.has_list ? keys.AboveOddCount(test.column, cut_lists[test.cut])
                                        : keys.Above(test.column, test.cut);
    SetMasks(i, test, right, masks);
  }
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
