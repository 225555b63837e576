// Highway's settings. A kernel file includes this before any of Highway's own headers.
#pragma once

#define HWY_HEADER_ONLY

// Every target costs build time, so only those of targets.cc are compiled. Scalable vectors are
// out because kernels keep vectors in arrays.
#define HWY_DISABLED_TARGETS                                                                    \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_NEON | \
   HWY_NEON_BF16 | HWY_RVV)

// Unrolling lets an array of vectors live in registers. Under a sanitizer it only costs build time.
#ifdef __SANITIZE_ADDRESS__
#define ORTBOOST_UNROLL(count)
#else
#define ORTBOOST_UNROLL(count) HWY_UNROLL(count)
#endif

// The same for a template that inlining would repeat dozens of times.
#ifdef __SANITIZE_ADDRESS__
#define ORTBOOST_UNROLL_CALLS HWY_NOINLINE
#else
#define ORTBOOST_UNROLL_CALLS HWY_INLINE
#endif
