// Loading and storing the float types as vectors of float32.
#if defined(ORTBOOST_SIMD_FLOATS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_SIMD_FLOATS_INL_H_
#undef ORTBOOST_SIMD_FLOATS_INL_H_
#else
#define ORTBOOST_SIMD_FLOATS_INL_H_
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr FloatTag kFloats;
inline constexpr size_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Floats Splat(float value) { return hn::Set(kFloats, value); }

template <class T>
HWY_INLINE Floats WidenLanes(hn::Vec<hn::Rebind<T, FloatTag>> narrow) {
  const Floats wide = hn::PromoteTo(kFloats, narrow);
  if constexpr (hwy::IsSame<T, hwy::float16_t>() && HWY_TARGET > HWY_AVX2) {
    // Without an instruction for it, Highway reads infinities and NaN as numbers from 2^16 up.
    return hn::Or(wide, hn::IfThenElseZero(hn::Ge(hn::Abs(wide), Splat(65536)), hn::Inf(kFloats)));
  }
  return wide;
}

template <class T>
HWY_INLINE Floats LoadFloats(const T* from) {
  if constexpr (hwy::IsSame<T, float>()) {
    return hn::LoadU(kFloats, from);
  } else {
    return WidenLanes<T>(hn::LoadU(hn::Rebind<T, FloatTag>(), from));
  }
}

// Stores a whole vector, past the caches if `stream`. That needs CanStream(to), and a
// hwy::FlushStream() before the task ends.
template <class Tag>
HWY_INLINE void Write(hn::Vec<Tag> value, Tag tag, hn::TFromD<Tag>* to, bool stream) {
  if (stream) {
    hn::Stream(value, tag, to);
  } else {
    hn::StoreU(value, tag, to);
  }
}

HWY_INLINE bool CanStream(const void* to) {
  return reinterpret_cast<uintptr_t>(to) % (kLanes * sizeof(float)) == 0;
}

// Rounds to nearest even. It takes two vectors, because they fill one of a 16-bit type.
template <class T>
HWY_INLINE void StoreFloats(Floats first, Floats second, T* to, bool stream) {
  if constexpr (hwy::IsSame<T, float>()) {
    Write(first, kFloats, to, stream);
    Write(second, kFloats, to + kLanes, stream);
  } else {
    const hn::Repartition<uint16_t, FloatTag> bits;
    const hn::Half<decltype(bits)> half;
    const hn::Rebind<T, FloatTag> narrow;
    const auto low = hn::BitCast(half, hn::DemoteTo(narrow, first));
    const auto high = hn::BitCast(half, hn::DemoteTo(narrow, second));
    Write(hn::Combine(bits, high, low), bits, reinterpret_cast<uint16_t*>(to), stream);
  }
}

}  // namespace ortboost::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
