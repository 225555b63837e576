#include "trees/kernels/walk/tree_top.h"

#include "simd/config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/kernels/walk/tree_top.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The node that each row would reach if it came to split kSplit.
template <size_t kSplit, class D, class Real>
HWY_INLINE hn::Vec<D> Below(D d, const TreeTop<Real>& top, const UnsignedKey<Real>* keys) {
  const auto right = hn::Gt(hn::LoadU(d, keys + top.places[kSplit]), hn::Set(d, top.cuts[kSplit]));
  if constexpr (2 * kSplit + 1 < TreeTop<Real>::kSplits) {
    return hn::IfThenElse(right, Below<2 * kSplit + 2>(d, top, keys),
                          Below<2 * kSplit + 1>(d, top, keys));
  } else {
    return hn::Sub(hn::Set(d, top.left_children[kSplit]), hn::VecFromMask(d, right));
  }
}

template <class Real>
void Pass(const TreeTop<Real>& top, const UnsignedKey<Real>* group, UnsignedKey<Real>* nodes) {
  const hn::CappedTag<UnsignedKey<Real>, kGroupRows> d;
#pragma GCC unroll 1
  for (size_t row = 0; row < kGroupRows; row += hn::Lanes(d)) {
    hn::StoreU(Below<0>(d, top, group + row), d, nodes + row);
  }
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::trees {

template <class Real>
void PassTop(const TreeTop<Real>& top, const UnsignedKey<Real>* group, UnsignedKey<Real>* nodes) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Pass<Real>)(top, group, nodes);
}

template void PassTop(const TreeTop<float>&, const uint32_t*, uint32_t*);
template void PassTop(const TreeTop<double>&, const uint64_t*, uint64_t*);

}  // namespace ortboost::trees
#endif
