#include "simd/targets.h"

#include "simd/config.h"

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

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

// How many of kTargets the CPU has. Each test lists what Highway assumes of that target. This asks
// the CPU itself, because Zig's runtime says no to every __builtin_cpu_supports.
size_t CountAvailable() {
#if HWY_ARCH_X86
  const auto has = [](unsigned found, unsigned wanted) { return (found & wanted) == wanted; };
  unsigned unused = 0, basic = 0, extended = 0, latest = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid_count(7, 0, &unused, &extended, &latest, &unused);
  if (!has(basic, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_AES | bit_PCLMUL)) return 1;

  // The operating system must also save the wide registers when it switches threads.
  constexpr unsigned kAvxRegisters = 0x06, kAvx512Registers = 0xE6;
  unsigned saved = 0;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  if (!has(saved, kAvxRegisters) || !has(extended, bit_AVX2 | bit_BMI | bit_BMI2)) return 1;

  constexpr unsigned kAvx512 =
      bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW | bit_AVX512CD;
  if (!has(saved, kAvx512Registers) || !has(extended, kAvx512)) return 2;

  constexpr unsigned kVbmi = bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG |
                             bit_AVX512VPOPCNTDQ | bit_VAES | bit_VPCLMULQDQ | bit_GFNI;
  return has(latest, kVbmi) ? 4 : 3;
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
