// The forest kernel for small batches, whose rows alone would leave most of a GPU idle. A team of
// threads takes each row. They walk a chunk of trees side by side, and leave the leaves in shared
// memory. Then one of them for each output adds the chunk's leaves, in tree order.
//
// With one row in a block, its team has 256 threads, and a chunk has 1,024 trees. With 32 rows,
// each warp is one member of all 32 teams, and a chunk has 32 trees.
#pragma once

#include "trees/kernels/cuda/walk.h"

namespace ortboost::trees {

inline constexpr unsigned kSpreadThreads = 256;
// The shared memory that holds a chunk's leaves. The keys follow it.
inline constexpr size_t kSpreadLeafBytes = kSpreadThreads * kCudaPaths * sizeof(double);

template <class Real, class Sum, class Index>
struct SpreadTrees {
  CudaWalker<Real, Sum, Index> walker;

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    const CudaForest<Real>& forest = walker.forest;
    auto* keys = reinterpret_cast<UnsignedKey<Real>*>(block.shared + kSpreadLeafBytes);
    const uint32_t team = kSpreadThreads >> walker.height_log2, chunk_size = team * kCudaPaths;
    // Calls `work(row, member)` for each thread whose row exists, and waits for all.
    const auto phase = [&](auto work) {
      block.Phase([&](unsigned thread) {
        const unsigned row = thread & ((1U << walker.height_log2) - 1);
        if (row < walker.Height(block)) work(row, thread >> walker.height_log2);
      });
    };

    walker.StageKeys(block, keys);
    ORTBOOST_DEVICE_ROLLED
    for (uint32_t first = 0; first < forest.tree_count; first += chunk_size) {
      const Chunk chunk{block.shared, first, std::min(first + chunk_size, forest.tree_count),
                        walker.height_log2};
      phase([&](unsigned row, unsigned member) {
        if (first == 0) walker.StartTotals(walker.TopRow(block) + row, member, team);
        if (first + member >= chunk.end) return;
        Token leaves[kCudaPaths];
        walker.FindLeaves(block, keys, row, first + member, team, leaves);
        ORTBOOST_DEVICE_UNROLL
        for (unsigned path = 0; path < kCudaPaths; ++path) {
          const uint32_t tree = first + member + path * team;
          if (forest.layout == LeafTable::kScalar) {
            chunk.template At<Sum>(tree, row) = walker.ScalarWeight(leaves[path]);
          } else {
            chunk.template At<Token>(tree, row) = leaves[path];
          }
        }
      });
      phase([&](unsigned row, unsigned member) {
        Add(chunk, walker.TopRow(block), row, member, team);
      });
    }
    phase([&](unsigned row, unsigned member) {
      walker.FinishTotals(walker.TopRow(block) + row, member, team);
    });
  }

 private:
  // The trees from `first` up to `end`, with the weight or the token of each row's leaf in each.
  struct Chunk {
    std::byte* leaves;
    uint32_t first, end;
    unsigned height_log2;

    template <class T>
    ORTBOOST_DEVICE T& At(uint32_t tree, unsigned row) const {
      return reinterpret_cast<T*>(leaves)[((tree - first) << height_log2) + row];
    }
  };

  ORTBOOST_DEVICE void Add(const Chunk& chunk, size_t top, unsigned row, uint32_t member,
                           uint32_t team) const {
    const CudaForest<Real>& forest = walker.forest;
    if (forest.layout == LeafTable::kScalar) {
      const uint32_t last = forest.tree_outputs[chunk.end - 1];
      for (uint32_t output = forest.tree_outputs[chunk.first] + member; output <= last;
           output += team) {
        AddInOrder(std::max(forest.first_trees[output], chunk.first),
                   std::min(forest.first_trees[output + 1], chunk.end),
                   walker.Total(top + row, output),
                   [&](uint32_t tree) { return chunk.template At<Sum>(tree, row); });
      }
    } else if (forest.layout == LeafTable::kDense) {
      for (uint32_t output = member; output < forest.outputs; output += team) {
        AddInOrder(chunk.first, chunk.end, walker.Total(top + row, output), [&](uint32_t tree) {
          return walker.DenseWeight(chunk.template At<Token>(tree, row), output);
        });
      }
    } else if (member == 0) {
      for (uint32_t tree = chunk.first; tree < chunk.end; ++tree) {
        walker.AddVotes(top + row, chunk.template At<Token>(tree, row));
      }
    }
  }

  // The additions must wait for each other, but the loads of a batch of weights need not.
  template <class Weight>
  static ORTBOOST_DEVICE void AddInOrder(uint32_t tree, uint32_t end, double& total,
                                         Weight weight) {
    constexpr unsigned kBatch = 8;
    auto sum = static_cast<Sum>(total);
    ORTBOOST_DEVICE_ROLLED
    for (; tree + kBatch <= end; tree += kBatch) {
      Sum weights[kBatch];
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = 0; i < kBatch; ++i) weights[i] = weight(tree + i);
      ORTBOOST_DEVICE_UNROLL
      for (const Sum next : weights) sum += next;
    }
    ORTBOOST_DEVICE_ROLLED
    for (; tree < end; ++tree) sum += weight(tree);
    total = sum;
  }
};

}  // namespace ortboost::trees
