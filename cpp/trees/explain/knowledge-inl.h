// The arithmetic that both SHAP kernels must do alike.
#if defined(ORTBOOST_TREES_EXPLAIN_KNOWLEDGE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_EXPLAIN_KNOWLEDGE_INL_H
#undef ORTBOOST_TREES_EXPLAIN_KNOWLEDGE_INL_H
#else
#define ORTBOOST_TREES_EXPLAIN_KNOWLEDGE_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A row has passed the splits above that have the same player, either because the player is known,
// with the probability t, or by luck, with (1 - t) * earlier_share. By Bayes' rule, it is known
// with the probability `known`, which takes the place of t in the chance. `slope` is its
// derivative.
//
// For an earlier share of 1, these are exactly t and 1.
template <class D>
struct Knowledge {
  HWY_INLINE Knowledge(D d, hn::Vec<D> t, float earlier_share) {
    const auto one = hn::Set(d, 1.0F), luck = hn::Set(d, earlier_share);
    const auto inverse = hn::Div(one, hn::Add(luck, hn::Mul(t, hn::Sub(one, luck))));
    known = hn::Mul(t, inverse);
    slope = hn::Mul(hn::Mul(luck, inverse), inverse);
  }

  hn::Vec<D> known, slope;
};

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
