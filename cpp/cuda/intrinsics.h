// The GPU instructions that plain C++ cannot ask for, each with its stand-in for the emulation.
#pragma once

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

#include <algorithm>
#include <cmath>
#include <numbers>

#include "cuda/launch.h"

namespace ortboost::cuda {

// Starts a copy of 4, 8 or 16 bytes from global to shared memory. From sm_80 on it holds no
// registers, so any number can be in flight. The thread calls FinishFetching before it reads them.
template <class T>
ORTBOOST_DEVICE void Fetch(T* to, const T* from) {
  static_assert(alignof(T) == sizeof(T) && sizeof(T) >= 4 && sizeof(T) <= 16);
#ifdef __CUDACC__
  __pipeline_memcpy_async(to, from, sizeof(T));
#else
  *to = *from;
#endif
}

ORTBOOST_DEVICE void FinishFetching() {
#ifdef __CUDACC__
  __pipeline_commit();
  __pipeline_wait_prior(0);
#endif
}

// The upper half of the full product.
ORTBOOST_DEVICE uint32_t MultiplyHigh(uint32_t a, uint32_t b) {
#ifdef __CUDACC__
  return __umulhi(a, b);
#else
  return uint64_t{a} * b >> 32;
#endif
}

ORTBOOST_DEVICE uint64_t MultiplyHigh(uint64_t a, uint64_t b) {
#ifdef __CUDACC__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>(__uint128_t{a} * b >> 64);
#endif
}

// The 32 bits from bit `shift` on of the number whose halves are `low` and `high`. A shift beyond
// 32 counts as 32.
ORTBOOST_DEVICE uint32_t FunnelShift(uint32_t low, uint32_t high, unsigned shift) {
#ifdef __CUDACC__
  return __funnelshift_rc(low, high, shift);
#else
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> std::min(shift, 32U));
#endif
}

// The larger of the two, or NaN if `x` is one. From sm_80 on that is one instruction.
ORTBOOST_DEVICE float MaxOrNan(float x, float floor) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(floor));
  return x;
#else
  return x < floor ? floor : x;
#endif
}

// exp(x) in two instructions where the full one takes eight. Rounding the product costs it up to
// 4e-6 of its value at x = -87, and less in proportion nearer 0. Results below 1.2e-38 become 0.
ORTBOOST_DEVICE float FastExp(float x) {
  float power = x * std::numbers::log2e_v<float>;
#ifdef __CUDACC__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
  return power;
#else
  return power < -126 ? 0 : std::exp2(power);
#endif
}

// 1 / x in one instruction, within one unit in the last place. Results below 1.2e-38 become 0.
ORTBOOST_DEVICE float FastReciprocal(float x) {
#ifdef __CUDACC__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return std::abs(x) > 0x1p126F ? 0 : 1 / x;
#endif
}

}  // namespace ortboost::cuda
