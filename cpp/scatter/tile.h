// The piece of the output that the CPU kernel builds at a time.
#pragma once

#include <cstddef>
#include <span>

namespace ortboost::scatter {

// In float32, 64 KB: it stays in L2 while its updates arrive.
inline constexpr size_t kMaxTileSize = 16384;
inline constexpr size_t kMaxTileWidth = 8192;

// An update, and the row of the output that it goes to.
struct Entry {
  size_t row;
  size_t update;
};

struct Tile {
  std::span<const Entry> entries;
  size_t top;
  size_t left;
  size_t width;
};

}  // namespace ortboost::scatter
