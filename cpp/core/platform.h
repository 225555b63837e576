// What standard C++ cannot ask of the operating system.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

// Marks a function that the operator library offers to other programs.
#ifdef _WIN32
#define ORTBOOST_EXPORT extern "C" __declspec(dllexport)
#else
#define ORTBOOST_EXPORT extern "C" [[gnu::visibility("default")]]
#endif

namespace ortboost {

// Loads the shared library at a path in UTF-8, for good, and returns its function of that name, or
// null if it has none. Throws if the library cannot be loaded.
void* FindInLibrary(const std::string& path, const char* function);

// Keeps the shared library that holds this code in memory, even after its handles are closed.
void StayLoaded();

// The size of one core's second-level cache, or 0 if the system does not tell.
size_t SecondLevelCacheBytes();

// Asks that memory which has not been touched yet be mapped in pages of 2 MB, where the system has
// them. One such page costs far less to map than 512 small ones, and random reads find it sooner.
void PreferLargePages(void* memory, size_t bytes);

// Reserves room for `count` items in an empty vector, in large pages if it is that large.
template <class T>
void ReserveLarge(std::vector<T>& items, size_t count) {
  items.reserve(count);
  PreferLargePages(items.data(), count * sizeof(T));
}

// `count` zeros, in large pages if they are that many.
template <class T>
std::vector<T> LargeVector(size_t count) {
  std::vector<T> items;
  ReserveLarge(items, count);
  items.resize(count);
  return items;
}

}  // namespace ortboost
