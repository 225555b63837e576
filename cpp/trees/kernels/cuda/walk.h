// What the two forest kernels share: the forest in a GPU's memory, and a thread's walk through it.
// The nodes are those of the CPU's walk. Both kernels add each row's leaves in tree order, with no
// atomic operation, so their totals have the CPU's bits.
#pragma once

#include <bit>

#include "cuda/memory.h"
#include "trees/kernels/walk/walk.h"

namespace ortboost::trees {

// A WalkNode that one instruction loads, and whose place is the number of its column. `Index` is
// the type that holds its column and its jump.
template <class Real, class Index>
struct alignas(16) CudaNode {
  UnsignedKey<Real> cut;
  uint32_t column_number, distance;

  static CudaNode Of(UnsignedKey<Real> cut, uint32_t column, uint32_t jump) {
    return {cut, column, jump};
  }
  ORTBOOST_DEVICE uint32_t column() const { return column_number; }
  ORTBOOST_DEVICE uint32_t jump() const { return distance; }
};

// The two numbers share a word, since nvcc spends many instructions on moving 16-bit members about.
template <>
struct alignas(8) CudaNode<float, uint16_t> {
  uint32_t cut, jump_and_column;

  static CudaNode Of(uint32_t cut, uint32_t column, uint32_t jump) {
    return {cut, jump << 16 | column};
  }
  ORTBOOST_DEVICE uint32_t column() const { return jump_and_column & 0xFFFF; }
  ORTBOOST_DEVICE uint32_t jump() const { return jump_and_column >> 16; }
};

// Device pointers to what WalkPlan and LeafTable hold.
template <class Real>
struct CudaForest {
  const void* nodes;
  // With scalar leaves, the trees are sorted by output, which keeps the order of each output's sum.
  const uint32_t* roots;
  const uint32_t* tree_outputs;  // For scalar leaves: the output of each tree.
  const uint32_t* first_trees;   // For scalar leaves: each output's first tree, and then the end.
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

// Trees that a thread walks in lockstep, so that their loads overlap.
inline constexpr unsigned kCudaPaths = 4;

template <class Real>
struct CudaBatch {
  CudaForest<Real> forest;
  Matrix input;
  double* totals;  // Output after output. Each is exactly a value of the type of the sums.
  // A block takes 2^height_log2 rows. If their keys fit in shared memory, they are staged there,
  // column after column. Whichever columns a warp then reads, its rows lie in different banks.
  unsigned height_log2;
  bool is_staged;
  unsigned column_bytes;  // Of the staged keys.
};

template <class Real, class Sum, class Index>
struct CudaWalker : CudaBatch<Real> {
  using CudaBatch<Real>::forest, CudaBatch<Real>::input, CudaBatch<Real>::totals;
  using CudaBatch<Real>::height_log2, CudaBatch<Real>::is_staged, CudaBatch<Real>::column_bytes;
  using Keys = UnsignedKey<Real>;

  ORTBOOST_DEVICE size_t TopRow(const cuda::Block& block) const {
    return block.index << height_log2;
  }

  // The number of the block's rows that exist.
  ORTBOOST_DEVICE unsigned Height(const cuda::Block& block) const {
    return std::min<size_t>(size_t{1} << height_log2, input.rows - TopRow(block));
  }

  // Four threads take adjacent columns of one row, so that a warp touches few sectors of memory,
  // and makes few stores into one bank.
  ORTBOOST_DEVICE void StageKeys(const cuda::Block& block, Keys* keys) const {
    if (!is_staged) return;
    block.Phase([&](unsigned thread) {
      const unsigned cells = (forest.column_count + 3) / 4 * 4 << height_log2;
      for (unsigned cell = thread; cell < cells; cell += block.threads) {
        const unsigned row = cell / 4 & ((1U << height_log2) - 1);
        const unsigned column = (cell / 4 >> height_log2) * 4 + cell % 4;
        if (row >= Height(block) || column >= forest.column_count) continue;
        keys[(column << height_log2) + row] = KeyAt(TopRow(block) + row, column);
      }
    });
  }

  // Finds the leaves of one of the block's rows in the trees first, first + step, and so on. A tree
  // beyond the last repeats the last.
  ORTBOOST_DEVICE void FindLeaves(const cuda::Block& block, const Keys* keys, unsigned row,
                                  uint32_t first, uint32_t step,
                                  Token (&leaves)[kCudaPaths]) const {
    if (is_staged) {
      // In bytes, so that a key's address is one multiplication and addition.
      const auto* of_row = reinterpret_cast<const std::byte*>(keys + row);
      Walk(
          [&](unsigned column) {
            return *reinterpret_cast<const Keys*>(of_row + column * column_bytes);
          },
          first, step, leaves);
    } else {
      Walk([&](unsigned column) { return KeyAt(TopRow(block) + row, column); }, first, step,
           leaves);
    }
  }

  ORTBOOST_DEVICE double& Total(size_t row, size_t output) const {
    return totals[output * input.rows + row];
  }

  // These two take the outputs first, first + step, and so on.
  ORTBOOST_DEVICE void StartTotals(size_t row, uint32_t first, uint32_t step) const {
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t i = first; i < forest.outputs; i += step) {
      Total(row, i) = EmptyTotal<Sum>(forest.aggregate) + static_cast<Sum>(forest.start_values[i]);
    }
  }

  ORTBOOST_DEVICE void FinishTotals(size_t row, uint32_t first, uint32_t step) const {
    if (forest.aggregate == Aggregate::kSum) return;
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t i = first; i < forest.outputs; i += step) {
      Total(row, i) = FinalTotal(forest.aggregate, Total(row, i));
    }
  }

  ORTBOOST_DEVICE Sum ScalarWeight(Token leaf) const {
    return std::is_same_v<Sum, float> ? std::bit_cast<float>(leaf) : forest.doubles[leaf];
  }

  ORTBOOST_DEVICE Sum DenseWeight(Token leaf, uint32_t output) const {
    return std::is_same_v<Sum, float> ? forest.floats[leaf + output]
                                      : forest.doubles[leaf + output];
  }

  ORTBOOST_DEVICE void AddVotes(size_t row, Token leaf) const {
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t i = forest.vote_bounds[leaf]; i < forest.vote_bounds[leaf + 1]; ++i) {
      const Vote vote = forest.votes[i];
      auto total = static_cast<Sum>(Total(row, vote.output));
      AddVote(forest.aggregate, static_cast<Sum>(vote.weight), total);
      Total(row, vote.output) = total;
    }
  }

 private:
  using Node = CudaNode<Real, Index>;

  ORTBOOST_DEVICE Real ValueAt(ptrdiff_t offset) const {
    if constexpr (std::is_same_v<Real, float>) {
      const void* data = input.data;
      if (input.type == DType::kFloat64) return Real(static_cast<const double*>(data)[offset]);
      if (input.type == DType::kInt32) return Real(static_cast<const int32_t*>(data)[offset]);
      if (input.type == DType::kInt64) return Real(static_cast<const int64_t*>(data)[offset]);
    }
    return static_cast<const Real*>(input.data)[offset];
  }

  ORTBOOST_DEVICE Keys KeyAt(size_t row, unsigned index) const {
    if (index == 0) return 0;  // What keeps a leaf in place.
    const Column<Real> column = forest.columns[index];
    const Real value = ValueAt(ptrdiff_t(row) * input.row_stride +
                               ptrdiff_t(column.feature) * input.column_stride);
    return Unsigned<Real>(KeyOf(value, column.nan_key));
  }

  template <class ReadKey>
  ORTBOOST_DEVICE void Walk(ReadKey key, uint32_t first, uint32_t step,
                            Token (&leaves)[kCudaPaths]) const {
    const auto* nodes = static_cast<const Node*>(forest.nodes);
    uint32_t at[kCudaPaths];
    Node node[kCudaPaths];
    ORTBOOST_DEVICE_UNROLL
    for (unsigned path = 0; path < kCudaPaths; ++path) {
      at[path] = cuda::Load(forest.roots + std::min(first + path * step, forest.tree_count - 1));
      node[path] = cuda::Load(nodes + at[path]);
    }
    static_assert(kCudaPaths == 4);
    while ((node[0].jump() | node[1].jump() | node[2].jump() | node[3].jump()) != 0) {
      ORTBOOST_DEVICE_UNROLL
      for (unsigned path = 0; path < kCudaPaths; ++path) {
        at[path] += node[path].jump() + (key(node[path].column()) > node[path].cut);
        node[path] = cuda::Load(nodes + at[path]);
      }
    }
    ORTBOOST_DEVICE_UNROLL
    for (unsigned path = 0; path < kCudaPaths; ++path) leaves[path] = Token(node[path].cut);
  }
};

}  // namespace ortboost::trees
