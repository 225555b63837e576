#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace ortboost::trees {

// The size of a tree or a subtree, counted as if the parts that it shares were copied. The default
// is that of a leaf. A depth counts comparisons, of which a split with several cuts takes several.
struct TreeShape {
  float leaves = 1, cuts = 0;  // These two saturate.
  uint32_t depth = 0;
  float depth_of_leaves = 0;  // The mean, if every leaf gets as many rows as any other.
  float depth_of_halves = 0;  // The mean, if every split sends half of its rows each way.

  // The shape under a split that has `own_cuts` cuts, and these two children.
  static TreeShape Join(size_t own_cuts, const TreeShape& a, const TreeShape& b) {
    constexpr float kMost = 1e9F;
    const auto steps = static_cast<uint32_t>(std::bit_width(own_cuts));
    const float both = a.leaves + b.leaves;
    return {std::min(both, kMost), std::min(float(own_cuts) + a.cuts + b.cuts, kMost),
            steps + std::max(a.depth, b.depth),
            float(steps) + (a.depth_of_leaves * a.leaves + b.depth_of_leaves * b.leaves) / both,
            float(steps) + (a.depth_of_halves + b.depth_of_halves) / 2};
  }

  // A guess at the depth that rows reach, since a model does not say. The two means agree for a
  // balanced tree. For a chain of 1,000 leaves they are 500 and 2, and trainers grow such chains
  // because they split the most common rows off first. A low guess is also the safe one: it favours
  // the walk, which never does more than the rows need.
  float TypicalDepth() const { return std::min(depth_of_leaves, 2 * depth_of_halves); }
};

}  // namespace ortboost::trees
