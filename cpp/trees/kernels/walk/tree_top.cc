#include "trees/kernels/walk/tree_top.h"

#include "simd/config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/kernels/walk/tree_top.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Real>
struct TopOfGroup {
  using Tag = hn::CappedTag<Key<Real>, kGroupRows>;
  static constexpr size_t kLanes = hn::MaxLanes(Tag());
  static constexpr uint32_t kLevels = TopLevels(kLanes * sizeof(Real), sizeof(Real));
  // Two vectors share the loads of a split. More would not fit in the registers.
  static constexpr size_t kVectors = std::min<size_t>(2, kGroupRows / kLanes);

  struct Nodes {
    hn::Vec<Tag> of_rows[kVectors];
  };

  // The node that each row would reach if it came to split kSplit.
  template <size_t kSplit>
  static ORTBOOST_UNROLL_CALLS Nodes Below(const TreeTop<Real>& top, const Key<Real>* keys) {
    const Tag d;
    const auto goes_right = [&](size_t i) HWY_ATTR {
      const auto key = hn::LoadU(d, keys + top.places[kSplit] + i * kLanes);
      return hn::Gt(hn::Xor(key, hn::Set(d, kLowestKey<Real>)), hn::Set(d, top.cuts[kSplit]));
    };
    Nodes nodes;
    if constexpr (2 * kSplit + 2 < 1 << kLevels) {
      const Nodes left = Below<2 * kSplit + 1>(top, keys), right = Below<2 * kSplit + 2>(top, keys);
      for (size_t i = 0; i < kVectors; ++i) {
        nodes.of_rows[i] = hn::IfThenElse(goes_right(i), right.of_rows[i], left.of_rows[i]);
      }
    } else {
      for (size_t i = 0; i < kVectors; ++i) {  // A true comparison is -1.
        nodes.of_rows[i] =
            hn::Sub(hn::Set(d, top.left_children[kSplit]), hn::VecFromMask(d, goes_right(i)));
      }
    }
    return nodes;
  }

  static void Pass(const TreeTop<Real>& top, const UnsignedKey<Real>* group,
                   UnsignedKey<Real>* reached) {
#pragma GCC unroll 1
    for (size_t row = 0; row < kGroupRows; row += kVectors * kLanes) {
      const Nodes nodes = Below<0>(top, reinterpret_cast<const Key<Real>*>(group) + row);
      for (size_t i = 0; i < kVectors; ++i) {
        hn::StoreU(nodes.of_rows[i], Tag(),
                   reinterpret_cast<Key<Real>*>(reached) + row + i * kLanes);
      }
    }
  }
};

template <class Real>
void Describe(TopPasser<Real>& passer) {
  passer.levels = TopOfGroup<Real>::kLevels;
  passer.pass = TopOfGroup<Real>::Pass;
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::trees {

template <class Real>
TopPasser<Real>::TopPasser() : levels(0), pass(nullptr) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Describe<Real>)(*this);
}

template struct TopPasser<float>;
template struct TopPasser<double>;

}  // namespace ortboost::trees
#endif
