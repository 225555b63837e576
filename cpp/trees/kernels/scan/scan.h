// The scan takes one row through every split of 64 trees at once, a byte per tree. It reads more
// than a walk does, but in order and with no chain of loads, which suits few rows and small trees.
//
// The row becomes a table of bytes: its ranks among each column's cuts. Leaves are numbered from
// left to right, and each tree keeps the lowest that the row may still reach. Splits come parents
// first and left before right, so a split is on the row's path just when that leaf is its first.
#pragma once

#include <array>
#include <optional>

#include "trees/kernels/common/keys.h"
#include "trees/kernels/common/leaf_table.h"
#include "trees/kernels/common/subtree.h"

namespace ortboost::trees {

inline constexpr size_t kScanTrees = 64, kMaxScanLeaves = 256, kMaxRankBytes = 128;

// The nth split of each tree of a group. A tree with fewer has zeros, which change nothing.
struct alignas(64) ScanStep {
  std::array<uint8_t, kScanTrees> byte;  // In the table of ranks.
  std::array<int8_t, kScanTrees> rank;   // The row goes right if its own is higher.
  std::array<uint8_t, kScanTrees> first_leaf, first_right_leaf;
};

using TreeBits = uint64_t;  // One for each tree of a group.

// Answers every split of a column that has several cuts, as a category set does, at one look-up.
template <class Real>
struct SetTable {
  Column<Real> column;
  std::vector<Key<Real>> cuts;
  // For each rank among the cuts, and then each step: the trees in which the row goes right.
  std::vector<TreeBits> right;
};

template <class Real>
struct ScanPlan {
  // Empty if a tree has too many leaves, or the forest too many cuts.
  static std::optional<ScanPlan> From(const Forest& forest, const LeafTable& leaves,
                                      std::span<const Subtree> trees);

  // A byte of the table ranks a column among up to 255 of its cuts, from -128 because x86 compares
  // signed bytes. Its cuts are a search tree in 256 entries: the children of i are 2i and 2i + 1.
  std::vector<Column<Real>> ranked_columns;
  std::vector<UnsignedKey<Real>> cuts;
  std::vector<SetTable<Real>> set_tables;
  Lists<ScanStep> groups;
  Lists<Token> tokens;  // Per tree, by leaf number.
};

// False on a target with no byte shuffle, where the scan is right but slow.
bool ScanHasShuffles();

template <class Real>
void Scan(const ScanPlan<Real>& plan, const LeafTable& leaves, const Matrix& input,
          const Totals& totals);

}  // namespace ortboost::trees
