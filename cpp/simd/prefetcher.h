// Brings memory into the second-level cache a share at a time, between steps of other work.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace ortboost::simd {

class Prefetcher {
 public:
  static constexpr size_t kLine = 64;

  Prefetcher(std::span<const std::byte> bytes, size_t shares)
      : rest_(bytes), share_(bytes.empty() ? 0 : (bytes.size() / kLine / shares + 1) * kLine) {}

  void FetchShare() {
    const size_t bytes = std::min(share_, rest_.size());
    for (size_t i = 0; i < bytes; i += kLine) __builtin_prefetch(&rest_[i], 0, 2);
    rest_ = rest_.subspan(bytes);
  }

 private:
  std::span<const std::byte> rest_;
  size_t share_;
};

}  // namespace ortboost::simd
