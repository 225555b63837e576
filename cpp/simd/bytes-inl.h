// Vectors of bytes, and how each target can look them up in a table.
#if defined(ORTBOOST_SIMD_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_SIMD_BYTES_INL_H
#undef ORTBOOST_SIMD_BYTES_INL_H
#else
#define ORTBOOST_SIMD_BYTES_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Bytes = hn::CappedTag<uint8_t, 64>;
using ByteVec = hn::Vec<Bytes>;
inline constexpr size_t kVecBytes = hn::MaxLanes(Bytes());

// x86's byte shuffle reads four bits of an index and gives 0 for a negative one. SSE2 has none, and
// NEON's differs.
inline constexpr bool kHasShuffle = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
// VBMI permutes bytes across a whole vector, and across two.
inline constexpr bool kHasPermute = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;

}  // namespace ortboost::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
