// Joining the one-tree forests of graphs that have an operator per tree.
#pragma once

#include "trees/model/model.h"

namespace ortboost::trees {

// A model of one tree, as a function of its leaves.
struct Member {
  Model model;
  // What replaces each leaf's votes: a row of `width` values per leaf.
  std::span<const float> values;
  size_t width;
  // Feature f is column `columns[f]` of the merged forest's input. Empty: column f.
  std::span<const int64_t> columns;
};

enum class Join { kSum, kAverage, kConcatenate };

// A regressor whose outputs are the members' values, joined in order.
Model Merge(std::span<const Member> members, Join join);

// The model with its one tree replaced by one that takes the input i to leaf i. Predicting 0, 1,
// 2 and so on, as float32, gives the outputs of each leaf.
Model LeafByLeaf(const Model& model);

// The label of each leaf, if the model is a one-tree classifier whose leaves each vote for just one
// class. Otherwise nothing. skl2onnx finds a row's leaf in this way, with a class for each node, so
// predicting every leaf would take quadratic time.
std::vector<int64_t> SoleLabels(const Model& model);

}  // namespace ortboost::trees
