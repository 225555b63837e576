// The first levels of a walked tree. They have so few splits that vectors test every one of them
// for a group of rows sooner than each row could take its own path.
#pragma once

#include <array>

#include "trees/kernels/common/tile.h"

namespace ortboost::trees {

// The levels that pay. Each further one has twice the splits, but spares the rows only one step.
constexpr uint32_t TopLevels(size_t vector_bytes, size_t key_bytes) {
  return std::bit_width(vector_bytes / key_bytes);
}

template <class Real>
struct TreeTop {
  static constexpr size_t kMostSplits = (1 << TopLevels(64, sizeof(Real))) - 1;

  // A leaf stands in for both of its children, since no row passes its test.
  template <class Node>
  void Read(const Node* nodes, uint32_t root, size_t levels) {
    std::array<uint32_t, 2 * kMostSplits + 1> at;
    at[0] = root;
    for (size_t i = 0; i + 1 < size_t{1} << levels; ++i) {
      const Node& node = nodes[at[i]];
      cuts[i] = Key<Real>(node.cut) ^ kLowestKey<Real>;
      places[i] = node.place;
      left_children[i] = at[2 * i + 1] = at[i] + node.jump;
      at[2 * i + 2] = at[2 * i + 1] + (node.jump != 0 ? 1 : 0);
    }
  }

  // The children of split i are 2i + 1 and 2i + 2. The cuts are signed, as vectors compare best.
  std::array<Key<Real>, kMostSplits> cuts, left_children;
  std::array<uint32_t, kMostSplits> places;
};

// Takes each row of a tile's group through the top, and writes the node that it has reached.
template <class Real>
struct TopPasser {
  // For the active instruction set.
  TopPasser();

  uint32_t levels;
  void (*pass)(const TreeTop<Real>& top, const UnsignedKey<Real>* group, UnsignedKey<Real>* nodes);
};

}  // namespace ortboost::trees
