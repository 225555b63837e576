// The walk on a GPU, over the CPU's own nodes. A thread takes one row, so a warp has 32 rows in the
// same tree, and it adds its leaves in tree order with no barrier and no atomic operation.
#pragma once

#include <bit>

#include "cuda/launch.h"
#include "trees/kernels/walk/walk.h"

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
  uint32_t output;  // For scalar leaves.
};

// Device pointers to what WalkPlan and LeafTable hold.
template <class Real>
struct CudaForest {
  const void* nodes;
  // With scalar leaves they are sorted by output, which keeps the order of each output's sum.
  const CudaTree* trees;
  const Column<Real>* columns;
  const float* floats;
  const double* doubles;
  const Vote* votes;
  const uint32_t* vote_bounds;
  const double* start_values;  // One per output.
  uint32_t tree_count, column_count, outputs;
  LeafTable::Layout layout;
  Aggregate aggregate = Aggregate::kSum;
};

template <class Real, class Sum, class Index>
struct CudaWalk {
  using Node = CudaNode<Real, Index>;
  // Trees that a thread walks in lockstep, so that their loads overlap.
  static constexpr unsigned kPaths = 4;

  CudaForest<Real> forest;
  Matrix input;
  double* totals;  // Output after output. Each is exactly a Sum.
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
  ORTBOOST_DEVICE double& Total(size_t row, size_t output) const {
    return totals[output * input.rows + row];
  }

  ORTBOOST_DEVICE Real ValueAt(ptrdiff_t offset) const {
    if constexpr (std::is_same_v<Real, float>) {
      if (input.type == DType::kFloat64)
        return Real(static_cast<const double*>(input.data)[offset]);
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
    const bool is_scalar = forest.layout == LeafTable::kScalar;
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t i = 0; i < forest.outputs; ++i) {
      Total(row, i) = EmptyTotal<Sum>(forest.aggregate) + static_cast<Sum>(forest.start_values[i]);
    }
    uint32_t output = forest.trees[0].output;
    auto sum = static_cast<Sum>(Total(row, output));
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
        if (trees[path].output != output) {
          Total(row, output) = sum;
          output = trees[path].output;
          sum = static_cast<Sum>(Total(row, output));
        }
        sum += ScalarWeight(Token(node[path].cut));
      }
    }
    if (is_scalar) Total(row, output) = sum;
    if (forest.aggregate == Aggregate::kSum) return;
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t i = 0; i < forest.outputs; ++i) {
      Total(row, i) = FinalTotal(forest.aggregate, Total(row, i));
    }
  }

  ORTBOOST_DEVICE Sum ScalarWeight(Token token) const {
    return std::is_same_v<Sum, float> ? std::bit_cast<float>(token) : forest.doubles[token];
  }

  ORTBOOST_DEVICE void Add(size_t row, uint32_t output, double weight) const {
    auto total = static_cast<Sum>(Total(row, output));
    AddVote(forest.aggregate, static_cast<Sum>(weight), total);
    Total(row, output) = total;
  }

  ORTBOOST_DEVICE void AddLeaf(size_t row, Token token) const {
    if (forest.layout == LeafTable::kDense) {
      ORTBOOST_DEVICE_ROLLED
      for (uint32_t i = 0; i < forest.outputs; ++i) {
        Add(row, i,
            std::is_same_v<Sum, float> ? forest.floats[token + i] : forest.doubles[token + i]);
      }
      return;
    }
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t i = forest.vote_bounds[token]; i < forest.vote_bounds[token + 1]; ++i) {
      const Vote vote = forest.votes[i];
      Add(row, vote.output, vote.weight);
    }
  }
};

}  // namespace ortboost::trees
