// Joining the one-tree forests of graphs that have an operator per tree.
#pragma once

#include "trees/model/forest.h"

namespace ortboost::trees {

// A forest of one tree, as a function of its leaves.
struct Member {
  const Forest* forest;
  // What replaces each leaf's votes: a row of `width` values per leaf.
  std::span<const float> values;
  size_t width;
  // Feature f is column `columns[f]` of the merged forest's input. Empty: column f.
  std::span<const int64_t> columns;
};

enum class Join { kSum, kAverage, kConcatenate };

// A regressor whose targets are the members' values, joined in order.
Forest Merge(std::span<const Member> members, Join join);

// The forest with its one tree replaced by one that takes the input i to leaf i. Predicting 0, 1,
// 2 and so on, as float32, gives the outputs of each leaf.
Forest LeafByLeaf(const Forest& forest);

}  // namespace ortboost::trees
