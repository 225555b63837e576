// The scan takes one row through 64 trees at once, with a byte per tree. It reads more of the trees
// than a walk does, but in order and with no chain of loads, which suits few rows and small trees.
// docs/internals/kernels.md takes an example through it.
//
// The row first becomes a table of bytes: its ranks among each column's cuts. A test is then a
// look-up in that table and a comparison of bytes, which vectors do for all 64 trees together.
#pragma once

#include <array>
#include <optional>

#include "trees/kernels/common/keys.h"
#include "trees/kernels/common/numbered_leaves.h"
#include "trees/kernels/common/unfolded_tree.h"

namespace ortboost::trees {

inline constexpr size_t kScanTrees = kAdjacentTrees, kMaxScanLeaves = 256, kMaxRankBytes = 128;

// One test of each tree of a group. Ranks start at -128, because x86 compares signed bytes.
struct alignas(64) ScanTest {
  static constexpr int8_t kNever = INT8_MAX;

  std::array<uint8_t, kScanTrees> entry;  // In the row's table.
  std::array<int8_t, kScanTrees> rank;    // The row goes right if that entry is higher.
};

// Where that test's split is in each lopsided tree. Zeros, for a tree with fewer, change nothing.
struct alignas(64) ScanPlace {
  std::array<uint8_t, kScanTrees> first_leaf, first_right_leaf;
};

// Up to kScanTrees trees, all taken in the same form. A symmetric group has a test for each level.
// A complete one has a test for each split, level by level. A lopsided one has a test and a place
// for each split, parents first.
struct ScanGroup {
  TreeForm form;
  uint32_t levels;  // Of its deepest tree.
  uint32_t first_test, tests;
  uint32_t first_place;
};

// All that the scan needs once it has the rows' tables. The trees are in the order of `leaves`.
struct ScannedTrees {
  std::vector<ScanGroup> groups;
  std::vector<ScanTest> tests;
  std::vector<ScanPlace> places;
  NumberedLeaves leaves;
};

// Ranks a column among up to 255 of its cuts in two rounds of 16 comparisons. The second part of
// `cuts` is sorted, and the first repeats every 16th of those. Spare places have the highest key.
template <class Real>
struct alignas(64) RankSearch {
  static constexpr size_t kRound = 16, kMostCuts = kRound * kRound - 1;

  std::array<Key<Real>, kRound + kRound * kRound> cuts;
};

using TreeBits = uint64_t;  // One bit for each tree of a group.

// Answers all splits on a column that have several cuts, as category sets do, at one look-up. In a
// ScanTest, such a split has the rank kNever.
template <class Real>
struct SetTable {
  Column<Real> column;
  std::vector<Key<Real>> cuts;
  // For each rank among the cuts, and then for each ScanTest: the trees in which a row goes right.
  std::vector<TreeBits> right;
};

template <class Real>
struct ScanPlan {
  // No tree may have more than kMaxScanLeaves. The result is empty if the forest has too many cuts.
  // Keeps a reference to `leaves`.
  static std::optional<ScanPlan> From(const Forest& forest, const LeafTable& leaves);

  // One of each for every entry of a row's table. A column with many cuts has several entries.
  std::vector<Column<Real>> ranked_columns;
  std::vector<RankSearch<Real>> searches;
  std::vector<SetTable<Real>> set_tables;
  ScannedTrees scanned;
};

// False on a target with no byte shuffle, where the scan is right but slow.
bool ScanHasShuffles();

template <class Real>
void Scan(const ScanPlan<Real>& plan, const Matrix& input, const Totals& totals, const Team& team);

}  // namespace ortboost::trees
