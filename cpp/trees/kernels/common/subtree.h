#pragma once

#include <algorithm>

#include "trees/model/forest.h"

namespace ortboost::trees {

// The size of what hangs from a node, as if shared parts were unfolded. It feeds the cost model.
struct Subtree {
  float leaves = 1;      // Saturates.
  float mean_depth = 0;  // Over the leaves.
  uint32_t depth = 0;

  // `steps` is the number of comparisons that the parent itself takes.
  static Subtree Join(const Subtree& a, const Subtree& b, uint32_t steps) {
    const float both = a.leaves + b.leaves;
    return {std::min(both, 1e9F),
            float(steps) + (a.mean_depth * a.leaves + b.mean_depth * b.leaves) / both,
            steps + std::max(a.depth, b.depth)};
  }
};

}  // namespace ortboost::trees
