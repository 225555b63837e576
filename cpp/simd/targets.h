// The instruction set that kernels dispatch to: the best that the CPU has, unless the environment
// variable ORTBOOST_SIMD names a lower one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ortboost::simd {

// Those of baseline, avx2, avx512 and avx512_vbmi that this CPU has, in that order.
std::vector<std::string> AvailableTargets();

// Throws if ORTBOOST_SIMD is not a target's name.
std::string ActiveTarget();

// The width of the active target's vectors: 16, 32 or 64.
size_t VectorBytes();

// Overrides ORTBOOST_SIMD. For tests: no kernel may be running.
void CapTarget(std::string_view name);

}  // namespace ortboost::simd
