// The sweep takes up to 512 rows through every split of a tree at once, with one bit per row. It
// has no branch that depends on the data. Its cost follows the number of splits, which suits small
// trees and many rows. docs/internals/kernels.md takes an example through its three steps:
//
// 1. Bin. Every test gets the mask of the rows that pass it. See bins.h.
// 2. Number. A tree's leaves are numbered from left to right. Logic on the tests' masks gives one
//    mask for each bit of the number of the leaf that a row ends at.
// 3. Look up. Those masks become a number per row, and the leaves' weights are added to the totals.
#pragma once

#include <array>

#include "trees/kernels/common/numbered_leaves.h"
#include "trees/kernels/sweep/bins.h"

namespace ortboost::trees {

inline constexpr size_t kMaxSweepLeaves = 2048, kMaxCompleteLevels = 8;
// Beyond this many leaves, a load per row is faster than AVX2's shuffles.
inline constexpr size_t kMaxShuffledLeaves = 96;

// A plan holds the index of a mask times this. The mask's offset is then that number times 1, 2, 4
// or 8, whatever its width, and x86 multiplies by those for free.
inline constexpr size_t kIndexScale = 8;

// One step through a lopsided tree: a split and its two children, which share their loads. The
// split covers the leaves from `first` up to `end`, and its right child starts at `middle`. Each
// child has a middle too, which is kSpareLeaf if the child is a leaf. All fields are scaled.
struct SweepStep {
  uint32_t test, left_test, right_test;
  uint16_t first, end, middle, left_middle, right_middle;
};

// Beyond every real leaf, and beyond the padding that follows the last.
inline constexpr size_t kSpareLeaf = kMaxSweepLeaves + 8;

// The float32 weights of 16 leaves, split into four planes that each hold one byte of every weight.
// A byte shuffle can look 16 bytes up, and gives 0 for an index below its chunk. So each chunk is
// XORed with the one before, and a weight is then the XOR of what all chunks give.
struct alignas(64) WeightChunk {
  std::array<std::array<uint8_t, 16>, 4> planes;
};

struct SweptTree {
  TreeForm form;
  uint32_t leaves;       // With any padding.
  uint32_t first_chunk;  // Only for float32 weights, and up to kMaxShuffledLeaves.
};

// All that a sweep needs after the binning. The trees are in the order that `leaves` gave them.
struct SweptTrees {
  std::vector<SweptTree> trees;
  Lists<SweepStep> steps;  // For each lopsided tree, parents first.
  // Scaled. A symmetric tree has one per level. A complete tree has its root's, then all of its
  // left side, and then all of its right side.
  Lists<uint32_t> tests;
  NumberedLeaves leaves;
  std::vector<WeightChunk> chunks;
};

// Trees that share one binning.
template <class Real>
struct SweepPlan {
  // No tree may have more than kMaxSweepLeaves. Keeps a reference to `leaves`.
  static SweepPlan From(const Forest& forest, const LeafTable& leaves, TreeRange trees);

  Bins<Real> bins;
  SweptTrees swept;
};

// `input` has 2 to kSweepRows rows.
template <class Real>
void Sweep(const SweepPlan<Real>& plan, const Matrix& input, const Totals& totals,
           const Team& team);

}  // namespace ortboost::trees
