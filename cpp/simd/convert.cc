#include "simd/convert.h"

#include "simd/config.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/convert.cc"
#include <hwy/foreach_target.h>

#include "simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::simd::HWY_NAMESPACE {
namespace {

constexpr size_t kPair = 2 * kLanes;

template <class From, class To>
HWY_INLINE void ConvertPair(const From* from, To* to, bool stream) {
  StoreFloats(LoadFloats(from), LoadFloats(from + kLanes), to, stream);
}

// For fewer than kPair elements.
template <class From, class To>
HWY_NOINLINE void ConvertFew(const From* from, size_t count, To* to) {
  From padded[kPair] = {};
  To converted[kPair];
  std::copy_n(from, count, padded);
  ConvertPair(padded, converted, false);
  std::copy_n(converted, count, to);
}

template <class From, class To>
void Convert(const void* source, size_t count, void* target, bool stream) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  size_t i = 0;
  while (stream && i < std::min(count, kPair - 1) && !CanStream(to + i)) ++i;
  if (i != 0) ConvertFew(from, i, to);
  stream = stream && CanStream(to + i);
  for (; i + kPair <= count; i += kPair) ConvertPair(from + i, to + i, stream);
  if (i != count) ConvertFew(from + i, count - i, to + i);
}

void WidenArray(DType type, const void* from, size_t count, float* to, bool stream) {
  if (type == DType::kFloat32) return Convert<float, float>(from, count, to, stream);
  if (type == DType::kFloat16) return Convert<hwy::float16_t, float>(from, count, to, stream);
  Convert<hwy::bfloat16_t, float>(from, count, to, stream);
}

void NarrowArray(const float* from, size_t count, DType type, void* to, bool stream) {
  if (type == DType::kFloat32) return Convert<float, float>(from, count, to, stream);
  if (type == DType::kFloat16) return Convert<float, hwy::float16_t>(from, count, to, stream);
  Convert<float, hwy::bfloat16_t>(from, count, to, stream);
}

}  // namespace
}  // namespace ortboost::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::simd {

HWY_EXPORT(WidenArray);
HWY_EXPORT(NarrowArray);

void Widen(DType type, const void* from, size_t count, float* to, bool stream) {
  HWY_DYNAMIC_DISPATCH(WidenArray)(type, from, count, to, stream);
}

void Narrow(const float* from, size_t count, DType type, void* to, bool stream) {
  HWY_DYNAMIC_DISPATCH(NarrowArray)(from, count, type, to, stream);
}

void FinishStreaming() { hwy::FlushStream(); }

}  // namespace ortboost::simd
#endif
