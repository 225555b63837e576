#include "core/platform.h"

#include <algorithm>
#include <memory>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace ortboost {

size_t SecondLevelCacheBytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const long kBytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return std::max(kBytes, 0L);
#else
  return 0;
#endif
}

void PreferLargePages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kPageBytes = 2 << 20;
  // This is only advice, so a refusal is no error.
  if (std::align(kPageBytes, kPageBytes, memory, bytes)) {
    madvise(memory, bytes / kPageBytes * kPageBytes, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace ortboost
