#include "trees/kernels/common/dense_sums.h"

#include <array>

#include "simd/config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/kernels/common/dense_sums.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Sum>
using DenseTag = hn::CappedTag<Sum, LeafTable::kDenseMultiple>;

// Adds as many outputs as kVectors hold. A row's sums stay in registers while all trees are added.
template <size_t kVectors, class Sum>
void AddOutputs(const FoundLeaves& found, const Sum* weights, size_t width, Sum* totals) {
  const DenseTag<Sum> d;
  const auto [trees, rows, tokens, tree_stride, row_stride] = found;
  for (size_t row = 0; row < rows; ++row, totals += width) {
    hn::Vec<DenseTag<Sum>> sums[kVectors];
    for (size_t i = 0; i < kVectors; ++i) sums[i] = hn::LoadU(d, totals + i * hn::Lanes(d));
    for (size_t tree = 0; tree < trees.size(); ++tree) {
      const Sum* leaf = weights + tokens[tree * tree_stride + row * row_stride];
      for (size_t i = 0; i < kVectors; ++i) {
        sums[i] = hn::Add(sums[i], hn::LoadU(d, leaf + i * hn::Lanes(d)));
      }
    }
    for (size_t i = 0; i < kVectors; ++i) hn::StoreU(sums[i], d, totals + i * hn::Lanes(d));
  }
}

template <class Sum>
void AddAllOutputs(const FoundLeaves& found, const Sum* weights, size_t width, Sum* totals) {
  static constexpr std::array kByVectors = {AddOutputs<1, Sum>, AddOutputs<2, Sum>,
                                            AddOutputs<3, Sum>, AddOutputs<4, Sum>};
  const size_t lanes = hn::Lanes(DenseTag<Sum>());
  for (size_t first = 0; first < width; first += kByVectors.size() * lanes) {
    const size_t vectors = std::min(kByVectors.size(), (width - first) / lanes);
    kByVectors[vectors - 1](found, weights + first, width, totals + first);
  }
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::trees {

template <class Sum>
void AddDenseLeaves(const FoundLeaves& found, const Sum* weights, size_t width, Sum* totals) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(AddAllOutputs<Sum>)(found, weights, width, totals);
}

template void AddDenseLeaves(const FoundLeaves&, const float*, size_t, float*);
template void AddDenseLeaves(const FoundLeaves&, const double*, size_t, double*);

}  // namespace ortboost::trees
#endif
