// The sweep and the scan find the number that a row's leaf has within its tree. This class turns
// such numbers into totals.
#pragma once

#include "trees/kernels/common/leaf_table.h"

namespace ortboost::trees {

using LeafNumber = uint16_t;

// The most rows or trees that one call may add, whichever of the two have adjacent numbers.
inline constexpr size_t kAdjacentRows = 512, kAdjacentTrees = 64;

class NumberedLeaves {
 public:
  // Keeps a reference to `table`.
  explicit NumberedLeaves(const LeafTable& table) : table_(&table) {}

  // The order in which a kernel should take these trees. Each output gets its trees in the forest's
  // order, so no bit changes. But trees of one output are together, so that a sum can stay in a
  // register while they are added.
  std::vector<size_t> BestOrder(TreeRange trees) const;

  // Appends the forest's tree `tree`, whose leaves are in the order of their numbers. The other
  // functions count trees in the order in which they were appended.
  void Append(const Forest& forest, size_t tree, std::span<const NodeRef> leaves);

  // Call this after the last tree. Vectors may then read 256 leaves from the start of any tree.
  void PadForVectors();

  // The number of the range's tree t for row r is at numbers[t * kAdjacentRows + r].
  void AddByTree(TreeRange trees, const LeafNumber* numbers, size_t rows,
                 const Totals& totals) const;
  // Here it is at numbers[r * kAdjacentTrees + t].
  void AddByRow(TreeRange trees, const LeafNumber* numbers, size_t rows,
                const Totals& totals) const;

  const LeafTable& table() const { return *table_; }
  size_t trees() const { return tokens_.size(); }
  uint32_t OutputOf(size_t tree) const { return outputs_[tree]; }
  std::span<const Token> TokensOf(size_t tree) const { return tokens_[tree]; }
  // Only if the table has double weights.
  std::span<const double> DoublesOf(size_t tree) const {
    return std::span(doubles_).subspan(tokens_.bounds[tree], tokens_[tree].size());
  }

 private:
  template <size_t kTreeStride, size_t kRowStride>
  void Add(TreeRange trees, const LeafNumber* numbers, size_t rows, const Totals& totals) const;

  const LeafTable* table_;
  Lists<Token> tokens_;
  std::vector<double> doubles_;    // The weight of each of those tokens.
  std::vector<uint32_t> outputs_;  // Of each tree, or zeros if the layout is not kScalar.
};

}  // namespace ortboost::trees
