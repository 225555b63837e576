// Looks 32-bit or 64-bit lanes up in a table that is small enough for a few vectors.
#if defined(ORTBOOST_SIMD_PICK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_SIMD_PICK_INL_H
#undef ORTBOOST_SIMD_PICK_INL_H
#else
#define ORTBOOST_SIMD_PICK_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// For each lane, the entry `index` of the table whose vectors are part(0) to part(kParts - 1).
// kParts is a power of two, and the bits of an index that lie beyond the table are ignored.
template <size_t kParts, size_t kFirst = 0, class D, class Part>
HWY_INLINE hn::Vec<D> Pick(D d, Part part, hn::Vec<D> index) {
  constexpr auto kEntries = static_cast<hn::TFromD<D>>(kParts * hn::MaxLanes(D()));
  if constexpr (kParts > 2) {
    return hn::IfThenElse(hn::TestBit(index, hn::Set(d, kEntries / 2)),
                          Pick<kParts / 2, kFirst + kParts / 2>(d, part, index),
                          Pick<kParts / 2, kFirst>(d, part, index));
  } else {
    const auto indices = hn::IndicesFromVec(d, hn::And(index, hn::Set(d, kEntries - 1)));
    if constexpr (kParts == 2) {
      return hn::TwoTablesLookupLanes(d, part(kFirst), part(kFirst + 1), indices);
    } else {
      return hn::TableLookupLanes(part(kFirst), indices);
    }
  }
}

}  // namespace ortboost::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
