#include "core/platform.h"

#include <algorithm>
#include <memory>

#ifdef _WIN32
#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <filesystem>
#include <system_error>
#else
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "core/error.h"

namespace ortboost {

#ifdef _WIN32

void* FindInLibrary(const std::string& path, const char* function) {
  const std::filesystem::path wide(std::u8string(path.begin(), path.end()));
  const HMODULE library = LoadLibraryW(wide.c_str());
  if (!library) Fail("cannot load ", path, ": ", std::system_category().message(GetLastError()));
  return reinterpret_cast<void*>(GetProcAddress(library, function));
}

void StayLoaded() {
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&StayLoaded), &library);
}

size_t SecondLevelCacheBytes() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  using Part = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
  std::vector<Part> parts(bytes / sizeof(Part));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return 0;
  const auto cache = std::ranges::find_if(parts, [](const Part& part) {
    return part.Relationship == RelationCache && part.Cache.Level == 2;
  });
  return cache == parts.end() ? 0 : cache->Cache.Size;
}

#else

void* FindInLibrary(const std::string& path, const char* function) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) Fail("cannot load ", path, ": ", dlerror());
  return dlsym(library, function);
}

void StayLoaded() {
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&StayLoaded), &library);
  dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
}

size_t SecondLevelCacheBytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const long kBytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return std::max(kBytes, 0L);
#else
  return 0;
#endif
}

#endif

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
