// The first step of the sweep, called binning, which answers every test of some splits for a block
// of rows. An answer is a mask with one bit per row, set if the row goes right.
//
// Each value is ranked among the cuts of its feature. The ranks give, for every cut, the mask of
// the rows that are above it. A test with several cuts gets a derived mask, the XOR of theirs.
#pragma once

#include <map>
#include <unordered_map>

#include "trees/kernels/common/keys.h"
#include "trees/kernels/common/unfolded_tree.h"
#include "trees/model/matrix.h"

namespace ortboost::trees {

inline constexpr size_t kSweepRows = 512;

// Masks are as narrow as the rows allow: 8, 16, 32 or 64 bytes. Narrow ones take fewer instructions
// and stay in a faster cache. row_bits-inl.h says which bit belongs to which row.
constexpr size_t MaskBytes(size_t rows) { return std::bit_ceil(std::max<size_t>(rows, 64)) / 8; }

// A feature's sorted cuts as a search tree. It starts with binary levels, which a vector searches
// for many rows at once. If those do not reach, levels of kWideCuts cuts follow, which a vector
// compares with one row at a time.
struct CutSearch {
  static constexpr uint32_t kWideCuts = 8;

  // The 2^l cuts of binary level l start at index 2^l. Whole vectors may be loaded from there, and
  // the wide levels start after this many keys.
  size_t BinarySize() const { return std::max(32U, 1U << binary_levels); }

  uint32_t cuts;
  uint32_t binary_levels, wide_levels;
  uint32_t first_key;  // In Bins::search_keys.
};

// As many binary levels as this CPU's registers can look up.
uint32_t MaxBinaryLevels(size_t key_bytes);

template <class Real>
struct Bins {
  size_t mask_count() const { return cut_count + derived.size(); }

  std::vector<Column<Real>> columns;
  std::vector<CutSearch> searches;  // One per column.
  std::vector<Key<Real>> search_keys;
  size_t cut_count = 0;  // The masks of the cuts come first, column after column.
  // Each list is the index of a derived mask, and then the indices of those of which it is the XOR.
  // Short lists come first, which lets the CPU predict their lengths.
  Lists<uint32_t> derived;
};

// Numbers the tests of some trees. The number of a test is the index of its mask.
template <class Real>
class BinPlanner {
 public:
  BinPlanner(const Forest& forest, std::span<const NodeRef> roots);

  // `split` must lie under one of the roots.
  NumberedTest TestOf(const Split& split);
  // A test that no row passes.
  uint32_t FailedTest() { return Derive({}); }

  Bins<Real> Finish() &&;

 private:
  Key<Real> ChooseNanKey(std::span<const NodeRef> splits);
  void AddColumn(std::span<const NodeRef> splits);
  void AddSearch(std::span<const Key<Real>> sorted);
  uint32_t MaskOf(size_t column, std::span<const Key<Real>> cuts);
  uint32_t Derive(const std::vector<uint32_t>& masks);

  const Forest& forest_;
  CutMaker<Real> cut_maker_;
  Bins<Real> bins_;
  Lists<Key<Real>> sorted_cuts_;  // Per column. A cut's index among the items is that of its mask.
  std::unordered_map<uint32_t, size_t> column_of_feature_;
  std::map<std::vector<uint32_t>, uint32_t> derived_masks_;
};

// The masks beyond the last that Bin uses as working memory.
inline constexpr size_t kSpareMasks = 8;

// Writes bins.mask_count() masks of MaskBytes(input.rows) each. `input` has at most kSweepRows
// rows, and `masks` is aligned to 64 bytes. The bits of rows that do not exist are arbitrary.
template <class Real>
void Bin(const Bins<Real>& bins, const Matrix& input, uint8_t* masks);

}  // namespace ortboost::trees
