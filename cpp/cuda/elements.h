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
#include "cuda/launch.h"

namespace ortboost::cuda {

// Plain bits, so that an array of them is copied as one wide word.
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

// Elements that one instruction loads or stores.
template <class T, unsigned kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T lanes[kCount];
};

inline constexpr unsigned kQuad = 4;
template <class T>
using Quad = Pack<T, kQuad>;

inline bool IsAligned(const void* pointer, size_t bytes) {
  return reinterpret_cast<uintptr_t>(pointer) % bytes == 0;
}

// Whether two tensors, and each of their rows of `row_bytes`, start on a Piece.
inline bool AreWholePieces(const void* from, const void* to, size_t row_bytes = 0) {
  return IsAligned(from, sizeof(Piece)) && IsAligned(to, sizeof(Piece)) &&
         row_bytes % sizeof(Piece) == 0;
}

// Reads the first `count` of four elements. `whole` promises all four, and a quad's alignment.
template <class T>
ORTBOOST_DEVICE Quad<T> LoadQuad(const T* from, size_t count, bool whole) {
  if (whole) return *reinterpret_cast<const Quad<T>*>(from);
  Quad<T> quad{};
  ORTBOOST_DEVICE_UNROLL
  for (unsigned i = 0; i < kQuad; ++i) {
    if (i < count) quad.lanes[i] = from[i];
  }
  return quad;
}

template <class T>
ORTBOOST_DEVICE void StoreQuad(const Quad<T>& quad, T* to, size_t count, bool whole) {
  if (whole) {
#ifdef __CUDACC__
    // nvcc can split a plain assignment into four stores.
    using Wide = std::conditional_t<sizeof(T) == 4, uint4, uint2>;
    __stwb(reinterpret_cast<Wide*>(to), std::bit_cast<Wide>(quad));
#else
    *reinterpret_cast<Quad<T>*>(to) = quad;
#endif
    return;
  }
  ORTBOOST_DEVICE_UNROLL
  for (unsigned i = 0; i < kQuad; ++i) {
    if (i < count) to[i] = quad.lanes[i];
  }
}

}  // namespace ortboost::cuda
