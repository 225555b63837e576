#pragma once

#include <cstddef>

namespace ortboost::simd {

// Whether to write an output of this size past the caches. That saves reading each line before it
// is overwritten, but the next node must then fetch it from memory, so it pays only when the output
// would not have stayed in the last-level cache anyway.
constexpr bool ShouldStream(size_t output_bytes) { return output_bytes >= size_t{16} << 20; }

}  // namespace ortboost::simd
