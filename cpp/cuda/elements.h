// The element types of device code, and moving several at once.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#else
#include <hwy/base.h>
#endif

#include <bit>
#include <type_traits>

#include "core/dtype.h"
#include "cuda/intrinsics.h"
#include "cuda/memory.h"

namespace ortboost::cuda {

// The 16-bit floats, as plain bits.
enum class Half : uint16_t {};
enum class BFloat : uint16_t {};

ORTBOOST_DEVICE float Widen(float value) { return value; }
ORTBOOST_DEVICE float Widen(uint8_t boolean) { return boolean != 0 ? 1.0F : 0.0F; }

#ifdef __CUDACC__
ORTBOOST_DEVICE float Widen(Half value) { return __half2float(__ushort_as_half(uint16_t(value))); }
ORTBOOST_DEVICE float Widen(BFloat value) {
  return __bfloat162float(__ushort_as_bfloat16(uint16_t(value)));
}
ORTBOOST_DEVICE Half ToHalf(float value) { return Half{__half_as_ushort(__float2half_rn(value))}; }
ORTBOOST_DEVICE BFloat ToBFloat(float value) {
  return BFloat{__bfloat16_as_ushort(__float2bfloat16_rn(value))};
}
#else
inline float Widen(Half value) {
  return hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(value));
}
inline float Widen(BFloat value) {
  return hwy::F32FromBF16(hwy::BitCastScalar<hwy::bfloat16_t>(value));
}
inline Half ToHalf(float value) { return hwy::BitCastScalar<Half>(hwy::F16FromF32(value)); }
inline BFloat ToBFloat(float value) { return hwy::BitCastScalar<BFloat>(hwy::BF16FromF32(value)); }
#endif

template <class T>
ORTBOOST_DEVICE T Narrow(float value) {
  if constexpr (std::is_same_v<T, Half>) {
    return ToHalf(value);
  } else if constexpr (std::is_same_v<T, BFloat>) {
    return ToBFloat(value);
  } else {
    return value;
  }
}

// Calls `body` with a value of the type. Being constexpr, it serves host and device code alike.
template <class Body>
constexpr void WithFloatType(DType type, Body body) {
  if (type == DType::kFloat32) return body(float{});
  return type == DType::kFloat16 ? body(Half{}) : body(BFloat{});
}

// The most that one instruction of one thread loads or stores.
inline constexpr unsigned kWidestAccess = 16;

// Elements that one instruction loads or stores. They are kept as whole words: given an array of
// 16-bit elements, nvcc takes it apart as soon as it is loaded, and so waits for each load in turn.
template <class T, unsigned kCount>
struct alignas(sizeof(T) * kCount) Pack {
  using Word = std::conditional_t<sizeof(T) * kCount == 2, uint16_t, uint32_t>;
  static constexpr unsigned kWords = sizeof(T) * kCount / sizeof(Word);
  static constexpr unsigned kPerWord = kCount / kWords;

  Word words[kWords];

  // `element(i)` gives the element number i.
  template <class Element>
  static ORTBOOST_DEVICE Pack Of(Element element) {
    Pack pack = {};
    ORTBOOST_DEVICE_UNROLL
    for (unsigned i = 0; i < kCount; ++i) {
      const T value = element(i);
      pack.words[i / kPerWord] |= Word{std::bit_cast<Bits>(value)} << ShiftOf(i);
    }
    return pack;
  }

  ORTBOOST_DEVICE T operator[](unsigned i) const {
    return std::bit_cast<T>(static_cast<Bits>(words[i / kPerWord] >> ShiftOf(i)));
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t,
                                  std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>;

  static constexpr unsigned ShiftOf(unsigned i) { return i % kPerWord * 8 * sizeof(T); }
};

template <class T>
inline constexpr unsigned kFullPack = kWidestAccess / sizeof(T);

inline bool IsAligned(const void* pointer, size_t bytes) {
  return reinterpret_cast<uintptr_t>(pointer) % bytes == 0;
}

// Whether two tensors, and each of their rows of `row_bytes`, can be moved in full packs.
inline bool AllowFullPacks(const void* from, const void* to, size_t row_bytes = 0) {
  return IsAligned(from, kWidestAccess) && IsAligned(to, kWidestAccess) &&
         row_bytes % kWidestAccess == 0;
}

// A 32-bit word filled with copies of the value.
template <class T>
ORTBOOST_DEVICE uint32_t RepeatInWord(T value) {
  if constexpr (sizeof(T) == 4) {
    return std::bit_cast<uint32_t>(value);
  } else {
    return static_cast<uint32_t>(value) * (sizeof(T) == 2 ? 0x00010001 : 0x01010101);
  }
}

template <unsigned kCount, class T>
ORTBOOST_DEVICE Pack<T, kCount> Repeat(T value) {
  Pack<T, kCount> pack;
  ORTBOOST_DEVICE_UNROLL
  for (auto& word : pack.words) word = RepeatInWord(value);
  return pack;
}

// A pack whose first `leading` elements are `first`, and whose others are `second`. It is built a
// word at a time: a shift slides a window from a word of the one value into a word of the other.
template <unsigned kCount, class T>
ORTBOOST_DEVICE Pack<T, kCount> RepeatTwo(T first, T second, int leading) {
  Pack<T, kCount> pack;
  int bits_of_second = -leading * 8 * int{sizeof(T)};
  ORTBOOST_DEVICE_UNROLL
  for (uint32_t& word : pack.words) {
    bits_of_second += 32;
    word = FunnelShift(RepeatInWord(first), RepeatInWord(second), std::max(bits_of_second, 0));
  }
  return pack;
}

// Rounds two floats to a 16-bit type, into one word. From sm_80 on that is one instruction.
template <class T>
ORTBOOST_DEVICE uint32_t NarrowPair(float low, float high) {
#ifdef __CUDACC__
  if constexpr (std::is_same_v<T, Half>) {
    const __half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<const uint32_t&>(pair);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const uint32_t&>(pair);
  }
#else
  return static_cast<uint32_t>(Narrow<T>(low)) | static_cast<uint32_t>(Narrow<T>(high)) << 16;
#endif
}

// Rounds the `kCount` floats at `values` to T.
template <class T, unsigned kCount>
ORTBOOST_DEVICE Pack<T, kCount> NarrowPack(const float* values) {
  if constexpr (Pack<T, kCount>::kPerWord == 2) {
    Pack<T, kCount> pack;
    ORTBOOST_DEVICE_UNROLL
    for (unsigned i = 0; i < kCount; i += 2)
      pack.words[i / 2] = NarrowPair<T>(values[i], values[i + 1]);
    return pack;
  } else {
    return Pack<T, kCount>::Of([&](unsigned i) { return Narrow<T>(values[i]); });
  }
}

// Writes the pack's elements to `values` as floats.
template <class T, unsigned kCount>
ORTBOOST_DEVICE void WidenPack(const Pack<T, kCount>& pack, float* values) {
  ORTBOOST_DEVICE_UNROLL
  for (unsigned i = 0; i < kCount; ++i) values[i] = Widen(pack[i]);
}

}  // namespace ortboost::cuda
