// The first levels of a walked tree. They have so few splits that vectors test every one of them
// for a group of rows sooner than each row could take its own path.
#pragma once

#include <array>

#include "trees/kernels/common/tile.h"

namespace ortboost::trees {

inline constexpr uint32_t kTopLevels = 5;

template <class Real>
struct TreeTop {
  static constexpr size_t kSplits = (1 << kTopLevels) - 1;

  // A leaf stands in for both of its children, since no row passes its test.
  template <class Node>
  TreeTop(const Node* nodes, uint32_t root) {
    std::array<uint32_t, 2 * kSplits + 1> at = {root};
    for (size_t i = 0; i < kSplits; ++i) {
      const Node& node = nodes[at[i]];
      cuts[i] = node.cut;
      places[i] = node.place;
      left_children[i] = at[2 * i + 1] = at[i] + node.jump;
      at[2 * i + 2] = at[2 * i + 1] + (node.jump != 0);
    }
  }

  // Breadth first.
  std::array<UnsignedKey<Real>, kSplits> cuts;
  std::array<uint32_t, kSplits> places, left_children;
};

// Writes the node that each row of a tile's group has reached after kTopLevels steps.
template <class Real>
void PassTop(const TreeTop<Real>& top, const UnsignedKey<Real>* group, UnsignedKey<Real>* nodes);

}  // namespace ortboost::trees
