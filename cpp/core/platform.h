// What standard C++ cannot ask of the operating system.
#pragma once

#include <cstddef>
#include <vector>

namespace ortboost {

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
