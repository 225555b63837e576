#include "trees/kernels/common/leaf_table.h"

#include <algorithm>
#include <array>
#include <bit>

namespace ortboost::trees {
namespace {

// The sweep adds to whole groups of this many rows.
constexpr size_t kRowMultiple = 64;

// The one output of each tree, or nothing if some tree has several. A weight of zero changes no
// sum, so it does not count.
std::vector<uint32_t> SoleOutputs(const Forest& forest) {
  constexpr uint32_t kNone = UINT32_MAX, kSeveral = UINT32_MAX - 1;
  std::vector<uint32_t> below(forest.splits.size());
  const auto output = [&](NodeRef node) {
    if (!IsLeaf(node)) return below[node];
    uint32_t found = kNone;
    for (const Vote& vote : forest.leaves[LeafIndex(node)]) {
      if (vote.weight != 0) found = found == kNone ? vote.output : kSeveral;
    }
    return found;
  };
  for (size_t i = 0; i < below.size(); ++i) {
    const uint32_t a = output(forest.splits[i].if_true), b = output(forest.splits[i].if_false);
    below[i] = a == kNone || b == kNone || a == b ? std::min(a, b) : kSeveral;
    if (below[i] == kSeveral) return {};
  }
  std::vector<uint32_t> outputs;
  for (const NodeRef root : forest.roots) {
    const uint32_t sole = output(root);
    if (sole == kSeveral) return {};
    outputs.push_back(sole == kNone ? 0 : sole);
  }
  return outputs;
}

// For a leaf of which at most one weight is not zero.
double SoleWeight(std::span<const Vote> votes) {
  double weight = 0;
  for (const Vote& vote : votes) weight += vote.weight;
  return weight;
}

// Empty if rows of `width` weights would be mostly zeros, or could not hold a leaf's votes.
template <class Sum>
std::vector<Sum> DenseRows(const Forest& forest, size_t width) {
  const size_t size = forest.leaves.size() * width;
  if (size > 32 * forest.leaves.items.size() || size > kMaxVotes) return {};
  std::vector<Sum> dense(size);
  for (size_t leaf = 0; leaf < forest.leaves.size(); ++leaf) {
    for (const Vote& vote : forest.leaves[leaf]) {
      Sum& weight = dense[leaf * width + vote.output];
      if (weight != 0) return {};
      weight = static_cast<Sum>(vote.weight);
    }
  }
  return dense;
}

// Adds kCount weights from each leaf. Copies tell the compiler that nothing overlaps, so it uses
// whole vectors.
template <size_t kCount, class Sum>
void AddSlices(const Sum* weights, const Token* tokens, size_t count, Sum* totals,
               size_t totals_stride) {
  for (size_t i = 0; i < count; ++i, totals += totals_stride) {
    const Sum* leaf = weights + tokens[i];
    Sum sums[kCount];
    for (size_t k = 0; k < kCount; ++k) sums[k] = totals[k] + leaf[k];
    for (size_t k = 0; k < kCount; ++k) totals[k] = sums[k];
  }
}

// A LeafTable's arithmetic, for one type of sum.
template <class Sum>
class Adder {
 public:
  Adder(const LeafTable& table, const Totals& totals) : table_(table), totals_(totals) {}

  void Start(size_t rows, const double* starts) const {
    std::fill_n(&totals_.At<Sum>(0, 0), table_.TotalsBytes(rows) / sizeof(Sum),
                EmptyTotal<Sum>(table_.aggregate));
    if (!starts && table_.start_values.empty()) return;
    const size_t row_stride = starts ? table_.outputs : 0;
    if (!starts) starts = table_.start_values.data();
    for (size_t output = 0; output < table_.outputs; ++output) {
      for (size_t row = 0; row < rows; ++row) {
        // Adding 0 makes -0 into +0, so that no kernel changes a total by skipping a weight of 0.
        totals_.At<Sum>(row, output) = static_cast<Sum>(starts[row * row_stride + output]) + 0;
      }
    }
  }

  void AddRows(size_t tree, const Token* tokens, size_t count) const {
    if (table_.layout != LeafTable::kScalar) return AddLeaves(tokens, count, /*row_step=*/1);
    Sum* sums = &totals_.At<Sum>(0, table_.tree_outputs[tree]);
    for (size_t row = 0; row < count; ++row) sums[row] += ScalarWeight(tokens[row]);
  }

  void AddTrees(size_t first, const Token* tokens, size_t count) const {
    if (table_.layout != LeafTable::kScalar) return AddLeaves(tokens, count, /*row_step=*/0);
    Sum* const sums = &totals_.At<Sum>(0, 0);
    if (table_.outputs == 1) {
      Sum sum = *sums;
      for (size_t i = 0; i < count; ++i) sum += ScalarWeight(tokens[i]);
      *sums = sum;
      return;
    }
    for (size_t i = 0; i < count; ++i) {
      sums[table_.tree_outputs[first + i] * totals_.output_stride] += ScalarWeight(tokens[i]);
    }
  }

  void Finish(size_t rows, double* values) const {
    const Aggregate aggregate = table_.aggregate;
    for (size_t output = 0; output < table_.outputs; ++output, values += rows) {
      const Sum* sums = &totals_.At<Sum>(0, output);
      if (table_.layout == LeafTable::kScalar) {
        std::copy_n(sums, rows, values);
        continue;
      }
      for (size_t row = 0; row < rows; ++row) {
        values[row] = FinalTotal(aggregate, sums[row * totals_.row_stride]);
      }
    }
  }

 private:
  static constexpr bool kIsFloat = std::is_same_v<Sum, float>;

  const Sum* Weights() const {
    if constexpr (kIsFloat) {
      return table_.floats.data();
    } else {
      return table_.doubles.data();
    }
  }

  Sum ScalarWeight(Token token) const {
    return kIsFloat ? std::bit_cast<float>(token) : Weights()[token];
  }

  // Token i is added to the row i * row_step.
  void AddLeaves(const Token* tokens, size_t count, size_t row_step) const {
    if (table_.layout == LeafTable::kVotes) {
      for (size_t i = 0; i < count; ++i) AddVotes(tokens[i], i * row_step);
      return;
    }
    constexpr size_t kStep = LeafTable::kDenseMultiple;
    static constexpr std::array kBySteps = {AddSlices<kStep, Sum>, AddSlices<2 * kStep, Sum>,
                                            AddSlices<3 * kStep, Sum>, AddSlices<4 * kStep, Sum>};
    for (size_t first = 0; first < table_.width; first += kBySteps.size() * kStep) {
      const size_t steps = std::min(kBySteps.size(), (table_.width - first) / kStep);
      kBySteps[steps - 1](Weights() + first, tokens, count, &totals_.At<Sum>(0, first),
                          row_step * table_.width);
    }
  }

  void AddVotes(Token leaf, size_t row) const {
    for (const Vote& vote : table_.votes[leaf]) {
      const double weight = table_.linear.empty() ? vote.weight : LinearValue(leaf, vote, row);
      AddVote(table_.aggregate, static_cast<Sum>(weight), totals_.At<Sum>(row, vote.output));
    }
  }

  double LinearValue(Token leaf, const Vote& vote, size_t row) const {
    double value = vote.weight;
    for (const auto& [feature, coefficient] : table_.linear.terms[leaf]) {
      const double x =
          totals_.features->At(totals_.first_row + row, feature, table_.rounds_features);
      if (std::isnan(x)) return table_.linear.fallbacks[leaf];
      value += coefficient * x;
    }
    return value;
  }

  const LeafTable& table_;
  const Totals totals_;
};

template <class Body>
void WithAdder(const LeafTable& table, const Totals& totals, Body body) {
  if (table.sums_in_float64) return body(Adder<double>(table, totals));
  body(Adder<float>(table, totals));
}

}  // namespace

LeafTable::LeafTable(const Forest& forest, bool input_is_float64)
    : aggregate(forest.aggregate),
      sums_in_float64(forest.SumsInFloat64(input_is_float64)),
      rounds_features(!forest.ComparesInFloat64(input_is_float64)),
      outputs(forest.outputs),
      width(forest.outputs),
      start_values(forest.start_values),
      linear(forest.linear) {
  if (aggregate == Aggregate::kSum && linear.empty()) {
    tree_outputs = SoleOutputs(forest);
    if (!tree_outputs.empty()) {
      layout = kScalar;
      doubles.resize(sums_in_float64 ? forest.leaves.size() : 0);
      for (size_t i = 0; i < doubles.size(); ++i) doubles[i] = SoleWeight(forest.leaves[i]);
      return;
    }
    const size_t padded = (width + kDenseMultiple - 1) / kDenseMultiple * kDenseMultiple;
    if (sums_in_float64) {
      doubles = DenseRows<double>(forest, padded);
    } else {
      floats = DenseRows<float>(forest, padded);
    }
    if (!floats.empty() || !doubles.empty()) {
      layout = kDense;
      width = padded;
      return;
    }
  }
  votes = forest.leaves;
}

Token LeafTable::TokenOf(const Forest& forest, NodeRef leaf) const {
  if (!HasFloatWeights()) return LeafIndex(leaf) * (layout == kDense ? width : 1);
  return std::bit_cast<Token>(static_cast<float>(SoleWeight(forest.leaves[LeafIndex(leaf)])));
}

size_t LeafTable::TotalsBytes(size_t rows) const {
  if (layout == kScalar && rows > 1) rows = (rows + kRowMultiple - 1) / kRowMultiple * kRowMultiple;
  return rows * width * (sums_in_float64 ? sizeof(double) : sizeof(float));
}

Totals LeafTable::Start(void* memory, const Matrix& features, const double* starts) const {
  const size_t padded_rows = TotalsBytes(features.rows) / TotalsBytes(1);
  const Totals totals = layout == kScalar ? Totals{memory, 1, padded_rows, &features}
                                          : Totals{memory, width, 1, &features};
  WithAdder(*this, totals, [&](const auto& adder) { adder.Start(features.rows, starts); });
  return totals;
}

void LeafTable::AddRows(size_t tree, const Token* tokens, size_t count,
                        const Totals& totals) const {
  WithAdder(*this, totals, [&](const auto& adder) { adder.AddRows(tree, tokens, count); });
}

void LeafTable::AddTrees(size_t first, const Token* tokens, size_t count, const Totals& row) const {
  WithAdder(*this, row, [&](const auto& adder) { adder.AddTrees(first, tokens, count); });
}

void LeafTable::Finish(const Totals& totals, size_t rows, double* values) const {
  WithAdder(*this, totals, [&](const auto& adder) { adder.Finish(rows, values); });
}

}  // namespace ortboost::trees
