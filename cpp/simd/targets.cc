#include "simd/targets.h"

#include "simd/config.h"

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/error.h"

namespace ortboost::simd {
namespace {

struct Target {
  std::string_view name;
  int64_t bit;
  size_t vector_bytes;
};

constexpr std::array kTargets = {Target{"baseline", HWY_STATIC_TARGET, 16},
                                 Target{"avx2", HWY_AVX2, 32}, Target{"avx512", HWY_AVX3, 64},
                                 Target{"avx512_vbmi", HWY_AVX3_DL, 64}};

// How many of kTargets the CPU has. Each test lists what Highway assumes of that target.
size_t CountAvailable() {
#if HWY_ARCH_X86
#define HAS(feature) __builtin_cpu_supports(feature)
  if (!(HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("fma") && HAS("f16c") && HAS("aes") &&
        HAS("pclmul"))) {
    return 1;
  }
  if (!(HAS("avx512f") && HAS("avx512vl") && HAS("avx512dq") && HAS("avx512bw") &&
        HAS("avx512cd"))) {
    return 2;
  }
  if (!(HAS("avx512vbmi") && HAS("avx512vbmi2") && HAS("avx512vnni") && HAS("avx512bitalg") &&
        HAS("avx512vpopcntdq") && HAS("vaes") && HAS("vpclmulqdq") && HAS("gfni"))) {
    return 3;
  }
  return 4;
#undef HAS
#else
  return 1;
#endif
}

const Target* BestUpTo(std::string_view name) {
  const auto* cap = std::ranges::find(kTargets, name, &Target::name);
  Require(cap != kTargets.end(),
          "ORTBOOST_SIMD must be baseline, avx2, avx512 or avx512_vbmi, not '", name, "'");
  return std::min(cap, &kTargets[CountAvailable() - 1]);
}

const Target*& Active() {
  static const Target* active = [] {
    const char* cap = std::getenv("ORTBOOST_SIMD");
    return BestUpTo(cap && *cap ? cap : kTargets.back().name);
  }();
  return active;
}

}  // namespace

std::vector<std::string> AvailableTargets() {
  std::vector<std::string> names(CountAvailable());
  for (size_t i = 0; i < names.size(); ++i) names[i] = kTargets[i].name;
  return names;
}

std::string ActiveTarget() { return std::string(Active()->name); }

size_t VectorBytes() { return Active()->vector_bytes; }

void CapTarget(std::string_view name) {
  Active() = BestUpTo(name);
  hwy::GetChosenTarget().DeInit();
}

}  // namespace ortboost::simd

// The two functions that dynamic dispatch needs from Highway's compiled library, which we omit.
namespace hwy {

int64_t SupportedTargets() { return ortboost::simd::Active()->bit | HWY_STATIC_TARGET; }

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

}  // namespace hwy
