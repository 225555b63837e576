// Loads and stores of up to 16 bytes that are sure to be one instruction.
#pragma once

#include <bit>
#include <type_traits>

#include "cuda/launch.h"

namespace ortboost::cuda {

#ifdef __CUDACC__
// nvcc may move a struct member by member, but it moves its own vector types whole.
template <class T>
using WholeWords = std::conditional_t<sizeof(T) == 16, uint4, uint2>;
#endif

// Reads global memory that the kernel does not write, with one instruction.
template <class T>
ORTBOOST_DEVICE T Load(const T* from) {
#ifdef __CUDACC__
  if constexpr (sizeof(T) >= 8) {
    static_assert(alignof(T) == sizeof(T));
    return std::bit_cast<T>(__ldg(reinterpret_cast<const WholeWords<T>*>(from)));
  } else if constexpr (std::is_arithmetic_v<T>) {
    return __ldg(from);
  }
#endif
  return *from;
}

// Writes global memory with one instruction.
template <class T>
ORTBOOST_DEVICE void Store(const T& value, T* to) {
#ifdef __CUDACC__
  if constexpr (sizeof(T) >= 8) {
    static_assert(alignof(T) == sizeof(T));
    return __stwb(reinterpret_cast<WholeWords<T>*>(to), std::bit_cast<WholeWords<T>>(value));
  }
#endif
  *to = value;
}

}  // namespace ortboost::cuda
