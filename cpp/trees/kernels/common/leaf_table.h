// What reaching a leaf adds to the totals.
#pragma once

#include "trees/kernels/common/totals.h"
#include "trees/kernels/common/tree_queue.h"

namespace ortboost::trees {

// The kernels name a leaf by a token, whose meaning depends on the table's layout.
using Token = uint32_t;

// The leaves that some rows have reached in some trees. The token for the range's tree t and row r
// is tokens[t * tree_stride + r * row_stride].
struct FoundLeaves {
  TreeRange trees;
  size_t rows;
  const Token* tokens;
  size_t tree_stride, row_stride;
};

struct LeafTable {
  enum Layout {
    // Each tree adds to one output, and an output's totals are adjacent. With float32 sums, a token
    // is the bits of the weight. With float64 sums, it indexes `doubles`.
    kScalar,
    // A token is the offset of a row of `width` weights, in `floats` or in `doubles`. A row's
    // totals are adjacent, as they are in the layouts below.
    kDense,
    // Anything else: thousands of outputs, repeated votes, a minimum or a maximum, linear leaves. A
    // token indexes `votes`.
    kVotes,
  };
  static constexpr size_t kDenseMultiple = 4;

  LeafTable(const Forest& forest, bool input_is_float64);

  Token TokenOf(const Forest& forest, NodeRef leaf) const;
  bool HasFloatWeights() const { return layout == kScalar && !sums_in_float64; }
  bool HasDoubleWeights() const { return layout == kScalar && sums_in_float64; }

  // The totals before the first tree, in `memory` of TotalsBytes(features.rows). `starts` is null,
  // or has values for each row that take the place of the forest's start values.
  Totals Start(void* memory, const Matrix& features, const double* starts) const;
  size_t TotalsBytes(size_t rows) const;

  // Adds the leaves to the totals, in the order of their trees.
  void Add(const FoundLeaves& found, const Totals& totals) const;

  // Writes the final totals, output after output.
  void Finish(const Totals& totals, size_t rows, double* values) const;

  Layout layout = kVotes;
  Aggregate aggregate;
  bool sums_in_float64, rounds_features;
  size_t outputs;
  size_t width;  // Of a row of totals, which may be padded beyond the outputs.
  std::vector<double> start_values;
  std::vector<uint32_t> tree_outputs;  // Only for kScalar.
  std::vector<float> floats;
  std::vector<double> doubles;
  Lists<Vote> votes;
  LinearLeaves linear;
};

}  // namespace ortboost::trees
