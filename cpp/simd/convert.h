// Arrays of the float types, to and from float32.
#pragma once

#include "core/dtype.h"

namespace ortboost::simd {

// `type` is one of kFloatTypes.
void Widen(DType type, const void* from, size_t count, float* to);

// Rounds to nearest even. With `stream` it writes past the caches, and FinishStreaming must follow.
void Narrow(const float* from, size_t count, DType type, void* to, bool stream);

// Makes streamed writes visible to other threads. A task that has streamed ends with this.
void FinishStreaming();

}  // namespace ortboost::simd
