// The sweep evaluates every split of a tree for 512 rows at once, one bit per row. It has no branch
// that depends on the data, and its cost follows the number of splits, which suits small trees.
//
// 1. Bin. Each row's key is ranked among its feature's cuts. That gives, for every cut, the mask of
//    the rows above it. Any other test is the XOR of a few such masks.
// 2. Sweep. Number a tree's leaves from left to right, and find a mask for each bit of the number
//    of the leaf that a row ends at. TreeForm has the three ways.
// 3. Look up. The bits are transposed into a byte per row, which byte shuffles turn into weights.
#pragma once

#include <algorithm>
#include <array>

#include "trees/kernels/common/cost.h"
#include "trees/kernels/common/keys.h"
#include "trees/kernels/common/leaf_table.h"

namespace ortboost::trees {

inline constexpr size_t kSweepRows = 512;
inline constexpr size_t kMaxSweepLeaves = 2048;
// Beyond this many leaves, a load per row beats the shuffles within 128 bits.
inline constexpr size_t kMaxShuffledLeaves = 128;
inline constexpr size_t kMaxCompleteLevels = 8;

enum class TreeForm : uint8_t {
  // One test per level, as CatBoost trains them. The tests themselves are the bits.
  kSymmetric,
  // Padded to all 2^levels leaves. The masks of the rows at each split stay in registers.
  kComplete,
  // Let R[i] be the mask of the rows that end at leaf i or beyond. A split over the leaves
  // [lo, hi), whose right child starts at `mid`, gives R[mid] = R[hi] | (R[lo] & test). XORs of
  // the R[i] are the bits.
  kLopsided,
};

// What a tree adds to a sweep, without its share of the binning.
inline Cost SweptTreeCost(TreeForm form, double leaves, const LeafTable& table) {
  const double per_leaf = form == TreeForm::kSymmetric ? 0 : form == TreeForm::kComplete ? 3 : 7;
  const bool shuffles = table.HasFloatWeights() && leaves <= kMaxShuffledLeaves;
  return {120 + per_leaf * leaves, shuffles ? 0.15 + leaves / 150 : 1.5};
}

// Where in R a step writes the result of a child that is no split: past all padding.
inline constexpr size_t kSpareSlot = kMaxSweepLeaves + 8;

struct alignas(64) RowMask {
  std::array<uint8_t, kSweepRows / 8> bytes;
};

// A feature's sorted cuts as a search tree: binary levels, which vectors search for many rows at
// once, then levels of eight cuts, which one vector compares with one row.
struct CutSearch {
  static constexpr uint32_t kWideCuts = 8;
  // As many as this CPU's registers can look up.
  static uint32_t MaxBinaryLevels();

  // Binary level l has 2^l cuts, from index 2^l on. After padding for whole vectors, the wide
  // levels follow in turn.
  size_t BinarySize() const { return std::max(32U, 1U << binary_levels); }

  uint32_t cuts;  // The masks of a sweep's features follow each other, one per cut.
  uint32_t binary_levels, wide_levels;
  uint32_t first_key;
};

// A split and its two children, which share their loads. A child that is a leaf writes to a spare
// slot. Tests index the masks, and the rest index R. All count 8-byte words, which x86
// scales for free.
struct SweepStep {
  uint32_t test, left_test, right_test;
  uint16_t lo, hi, mid, left_mid, right_mid;
};

struct SweepTree {
  uint32_t leaves;
  TreeForm form;
  uint32_t first_token;  // The leaves' tokens, in the order of their numbers.
  uint32_t first_chunk;  // Only where weights are shuffled.
};

// The weights of 16 leaves, as four planes of one byte from each, XORed with those of the 16
// before. A leaf's weight is then the XOR of all chunks up to its own, which needs no blend.
struct alignas(64) WeightChunk {
  std::array<std::array<uint8_t, 16>, 4> planes;
};

// A run of trees that share one binning.
template <class Real>
struct SweepPlan {
  // No tree may have more than kMaxSweepLeaves.
  SweepPlan(const Forest& forest, const LeafTable& leaves, size_t first, size_t last);

  std::vector<Column<Real>> columns;
  std::vector<CutSearch> searches;  // One per column.
  std::vector<Key<Real>> search_keys;
  size_t cut_count = 0;
  // The masks after those of the cuts. A list is a mask's index, then those of which it is the XOR.
  // Short lists come first, which makes their lengths predictable.
  Lists<uint32_t> derived;

  size_t first_tree;
  std::vector<SweepTree> trees;
  // For each tree, parents first: steps if it is lopsided, and otherwise tests, breadth first.
  Lists<SweepStep> steps;
  Lists<uint32_t> tests;
  std::vector<Token> tokens;  // Padded, so that vectors may read past the last tree's.
  std::vector<WeightChunk> chunks;
  std::vector<double> doubles;  // The weight of each token, if the table has double weights.
};

// `input` has 2 to kSweepRows rows.
template <class Real>
void Sweep(const SweepPlan<Real>& plan, const LeafTable& leaves, const Matrix& input,
           const Totals& totals);

}  // namespace ortboost::trees
