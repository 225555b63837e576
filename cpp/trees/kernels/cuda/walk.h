// The walk on a GPU, over the CPU's own nodes. A thread takes one row, so a warp has 32 rows in the
// same tree, and it adds its leaves in tree order with no barrier and no atomic operation.
#pragma once

#include <bit>

#include "cuda/launch.h"
#include "trees/kernels/walk/walk.h"
#include "trees/predict/transforms.h"

namespace ortboost::trees {

// A WalkNode that one instruction loads, and whose place is the number of its column.
template <class Real, class Index>
struct alignas(sizeof(Real) + 2 * sizeof(Index) <= 8 ? 8 : 16) CudaNode {
  UnsignedKey<Real> cut;
  Index column;
  Index jump;
};

struct CudaTree {
  uint32_t root;
  uint32_t target;  // For scalar leaves.
};

// Device pointers to what WalkPlan and LeafTable hold.
template <class Real>
struct CudaForest {
  const void* nodes;
  // With scalar leaves they are sorted by target, which keeps the order of each target's sum.
  const CudaTree* trees;
  const Column<Real>* columns;
  const Real* dense;
  const Vote* votes;
  const uint32_t* vote_bounds;
  const double* base_values;
  const int64_t* labels;
  uint32_t tree_count, column_count, targets;
  LeafTable<Real>::Layout layout;
  Aggregate aggregate;
  Transform transform;
  Head head;
};

template <class Real, class Index>
struct CudaWalk {
  using Node = CudaNode<Real, Index>;
  // Trees that a thread walks in lockstep, so that their loads overlap.
  static constexpr unsigned kPaths = 4;

  CudaForest<Real> forest;
  Matrix input;
  Totals<Real> totals;
  // Whether the block's keys fit in shared memory. A column's are adjacent there, so whichever
  // columns a warp reads, its rows lie in different banks.
  bool staged;

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    auto* keys = reinterpret_cast<UnsignedKey<Real>*>(block.shared);
    const size_t top = block.index * block.threads;
    const auto height = static_cast<unsigned>(std::min<size_t>(block.threads, input.rows - top));
    if (staged) {
      // A warp takes 8 rows by 4 columns: few memory sectors, and few stores into one bank.
      block.Phase([&](unsigned thread) {
        for (unsigned row = thread / 4; row < height; row += block.threads / 4) {
          for (unsigned column = thread % 4; column < forest.column_count; column += 4) {
            keys[column * block.threads + row] = KeyAt(top + row, column);
          }
        }
      });
    }
    block.Phase([&](unsigned thread) {
      if (thread >= height) return;
      const size_t row = top + thread;
      if (staged) {
        WalkRow(row, [&](unsigned column) { return keys[column * block.threads + thread]; });
      } else {
        WalkRow(row, [&](unsigned column) { return KeyAt(row, column); });
      }
    });
  }

 private:
  ORTBOOST_DEVICE Real ValueAt(ptrdiff_t offset) const {
    if constexpr (std::is_same_v<Real, float>) {
      if (input.type == DType::kInt32) return Real(static_cast<const int32_t*>(input.data)[offset]);
      if (input.type == DType::kInt64) return Real(static_cast<const int64_t*>(input.data)[offset]);
    }
    return static_cast<const Real*>(input.data)[offset];
  }

  ORTBOOST_DEVICE UnsignedKey<Real> KeyAt(size_t row, unsigned index) const {
    if (index == 0) return 0;  // What keeps a leaf in place.
    const Column<Real> column = forest.columns[index];
    const Real value = ValueAt(ptrdiff_t(row) * input.row_stride +
                               ptrdiff_t(column.feature) * input.column_stride);
    return Unsigned<Real>(KeyOf(value, column.nan_key));
  }

  template <class ReadKey>
  ORTBOOST_DEVICE void WalkRow(size_t row, ReadKey key) const {
    const auto* nodes = static_cast<const Node*>(forest.nodes);
    const bool is_scalar = forest.layout == LeafTable<Real>::kScalar;
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t i = 0; i < forest.targets; ++i) {
      totals.At(row, i) = EmptyTotal<Real>(forest.aggregate);
    }
    uint32_t target = forest.trees[0].target;
    Real sum = 0;
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t first = 0; first < forest.tree_count; first += kPaths) {
      CudaTree trees[kPaths];
      uint32_t at[kPaths];
      Node node[kPaths];
      ORTBOOST_DEVICE_UNROLL
      for (unsigned path = 0; path < kPaths; ++path) {
        trees[path] = forest.trees[std::min(first + path, forest.tree_count - 1)];
        at[path] = trees[path].root;
        node[path] = nodes[at[path]];
      }
      while ((node[0].jump | node[1].jump | node[2].jump | node[3].jump) != 0) {
        ORTBOOST_DEVICE_UNROLL
        for (unsigned path = 0; path < kPaths; ++path) {
          at[path] += node[path].jump + (key(node[path].column) > node[path].cut);
          node[path] = nodes[at[path]];
        }
      }
      ORTBOOST_DEVICE_UNROLL
      for (unsigned path = 0; path < kPaths; ++path) {
        if (first + path >= forest.tree_count) continue;
        if (!is_scalar) {
          AddLeaf(row, node[path].cut);
          continue;
        }
        if (trees[path].target != target) {
          totals.At(row, target) = sum;
          target = trees[path].target;
          sum = 0;
        }
        sum += std::bit_cast<Real>(node[path].cut);
      }
    }
    if (is_scalar) totals.At(row, target) = sum;
  }

  ORTBOOST_DEVICE void AddLeaf(size_t row, Token<Real> token) const {
    if (forest.layout == LeafTable<Real>::kDense) {
      ORTBOOST_DEVICE_ROLLED
      for (uint32_t i = 0; i < forest.targets; ++i) totals.At(row, i) += forest.dense[token + i];
      return;
    }
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t i = forest.vote_bounds[token]; i < forest.vote_bounds[token + 1]; ++i) {
      const Vote vote = forest.votes[i];
      AddVote(forest.aggregate, static_cast<Real>(vote.weight), totals.At(row, vote.target));
    }
  }
};

// What Finisher does, for one row.
template <class Real, class Score>
struct CudaFinish {
  CudaForest<Real> forest;
  Totals<Real> totals;
  Score* scores;
  int64_t* labels;

  ORTBOOST_DEVICE Real Value(size_t row, uint32_t target) const {
    Real total = totals.At(row, target);
    if (forest.aggregate == Aggregate::kAverage) {
      total /= static_cast<Real>(forest.tree_count);
    } else if (forest.aggregate != Aggregate::kSum && std::isnan(total)) {
      total = 0;
    }
    return total + static_cast<Real>(forest.base_values[target]);
  }

  ORTBOOST_DEVICE void operator()(size_t row) const {
    const bool is_binary = forest.head == Head::kProbability || forest.head == Head::kMargin;
    const size_t columns = is_binary ? 2 : forest.targets;
    Score* out = scores + row * columns;
    Real largest = Value(row, 0);
    uint32_t best = 0;
    if (is_binary) {
      const Real sum_of_both = forest.head == Head::kProbability ? 1 : 0;
      out[0] = static_cast<Score>(sum_of_both - largest);
      out[1] = static_cast<Score>(largest);
      best = largest > sum_of_both / 2;
    } else {
      ORTBOOST_DEVICE_ROLLED
      for (uint32_t target = 0; target < forest.targets; ++target) {
        const Real score = Value(row, target);
        out[target] = static_cast<Score>(score);
        best = score > largest ? target : best;
        largest = score > largest ? score : largest;
      }
    }
    if (forest.head != Head::kRegression) labels[row] = forest.labels[best];
    Apply(forest.transform, std::span<Score>(out, columns), columns);
  }
};

}  // namespace ortboost::trees
