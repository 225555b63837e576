// The forest kernel for large batches. A thread takes one row through all trees, so a warp has 32
// rows in the same tree, and the thread adds up its own leaves.
#pragma once

#include "trees/kernels/cuda/walk.h"

namespace ortboost::trees {

template <class Real, class Sum, class Index>
struct RowPerThread {
  CudaWalker<Real, Sum, Index> walker;  // Its blocks have as many rows as threads.

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    auto* keys = reinterpret_cast<UnsignedKey<Real>*>(block.shared);
    walker.StageKeys(block, keys);
    block.EachThread([&](unsigned thread) {
      if (thread >= walker.Height(block)) return;
      const CudaForest<Real>& forest = walker.forest;
      const size_t row = walker.TopRow(block) + thread;
      walker.StartTotals(row, 0, 1);
      // With scalar leaves, the sum of one output after another stays in a register.
      ScalarSum running{0, static_cast<Sum>(walker.Total(row, 0)), 0};
      ORTBOOST_DEVICE_ROLLED
      for (uint32_t first = 0; first < forest.tree_count; first += kCudaPaths) {
        Token leaves[kCudaPaths];
        walker.FindLeaves(block, keys, thread, first, 1, leaves);
        const unsigned count = std::min(forest.tree_count - first, +kCudaPaths);
        if (forest.layout == LeafTable::kScalar) {
          AddScalars(row, first, leaves, count, running);
        } else {
          AddLists(row, leaves, count);
        }
      }
      if (forest.layout == LeafTable::kScalar) walker.Total(row, running.output) = running.sum;
      walker.FinishTotals(row, 0, 1);
    });
  }

 private:
  struct ScalarSum {
    uint32_t output;
    Sum sum;
    uint32_t end_tree;  // Where the next output's trees start.
  };

  ORTBOOST_DEVICE void AddScalars(size_t row, uint32_t first, const Token (&leaves)[kCudaPaths],
                                  unsigned count, ScalarSum& running) const {
    ORTBOOST_DEVICE_UNROLL
    for (unsigned path = 0; path < kCudaPaths; ++path) {
      if (path >= count) break;
      if (first + path == running.end_tree) {
        walker.Total(row, running.output) = running.sum;
        const uint32_t output = walker.forest.tree_outputs[first + path];
        running = {output, static_cast<Sum>(walker.Total(row, output)),
                   walker.forest.first_trees[output + 1]};
      }
      running.sum += walker.ScalarWeight(leaves[path]);
    }
  }

  // For leaves that have a weight for every output, or a list of votes.
  ORTBOOST_DEVICE void AddLists(size_t row, const Token (&leaves)[kCudaPaths],
                                unsigned count) const {
    if (walker.forest.layout == LeafTable::kVotes) {
      ORTBOOST_DEVICE_UNROLL
      for (unsigned path = 0; path < kCudaPaths; ++path) {
        if (path < count) walker.AddVotes(row, leaves[path]);
      }
      return;
    }
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t output = 0; output < walker.forest.outputs; ++output) {
      auto sum = static_cast<Sum>(walker.Total(row, output));
      ORTBOOST_DEVICE_UNROLL
      for (unsigned path = 0; path < kCudaPaths; ++path) {
        const Sum weight = walker.DenseWeight(leaves[path], output);
        if (path < count) sum += weight;
      }
      walker.Total(row, output) = sum;
    }
  }
};

}  // namespace ortboost::trees
