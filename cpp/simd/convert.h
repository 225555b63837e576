// Arrays of the float types, to and from float32.
#pragma once

#include "core/dtype.h"

namespace ortboost::simd {

// `type` is one of kFloatTypes. With `stream` they write past the caches, and FinishStreaming must
// follow.
void Widen(DType type, const void* from, size_t count, float* to, bool stream = false);

// Rounds to nearest even.
void Narrow(const float* from, size_t count, DType type, void* to, bool stream);

// Makes streamed writes visible to other threads. A task that has streamed ends with this.
void FinishStreaming();

}  // namespace ortboost::simd
