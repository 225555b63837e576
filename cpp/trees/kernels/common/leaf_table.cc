#include "trees/kernels/common/leaf_table.h"

#include <algorithm>
#include <bit>

#include "core/platform.h"
#include "trees/kernels/common/dense_sums.h"

namespace ortboost::trees {
namespace {

// The sweep adds to whole groups of this many rows.
constexpr size_t kRowMultiple = 64;

// The one output of each tree, or nothing if some tree has several. A weight of zero changes no
// sum, so it does not count.
std::vector<uint32_t> SoleOutputs(const Forest& forest) {
  const auto has_several = [](uint32_t begin, uint32_t end) { return end - begin > 1; };
  const std::vector<uint32_t>& bounds = forest.leaves.bounds;
  if (forest.outputs == 1 && std::ranges::adjacent_find(bounds, has_several) == bounds.end()) {
    return std::vector<uint32_t>(forest.roots.size());
  }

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

  void Add(const FoundLeaves& found) const {
    if (table_.layout == LeafTable::kDense) {
      AddDenseLeaves(found, Weights(), table_.width, &totals_.At<Sum>(0, 0));
    } else if (table_.layout == LeafTable::kVotes) {
      AddVotes(found);
    } else if (found.row_stride == 1) {
      AddScalarsByTree(found);
    } else {
      AddScalarsByRow(found);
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

  void AddScalarsByTree(const FoundLeaves found) const {
    const Token* tokens = found.tokens;
    for (size_t tree = found.trees.first; tree < found.trees.last; ++tree) {
      Sum* sums = &totals_.At<Sum>(0, table_.tree_outputs[tree]);
      for (size_t row = 0; row < found.rows; ++row) sums[row] += ScalarWeight(tokens[row]);
      tokens += found.tree_stride;
    }
  }

  void AddScalarsByRow(const FoundLeaves found) const {
    const uint32_t* outputs = &table_.tree_outputs[found.trees.first];
    for (size_t row = 0; row < found.rows; ++row) {
      const auto weight = [&, tokens = found.tokens + row * found.row_stride](size_t tree) {
        return ScalarWeight(tokens[tree * found.tree_stride]);
      };
      if (table_.outputs > 1) {
        for (size_t tree = 0; tree < found.trees.size(); ++tree) {
          totals_.At<Sum>(row, outputs[tree]) += weight(tree);
        }
        continue;
      }
      Sum sum = totals_.At<Sum>(row, 0);
      for (size_t tree = 0; tree < found.trees.size(); ++tree) sum += weight(tree);
      totals_.At<Sum>(row, 0) = sum;
    }
  }

  template <class Body>
  static void EachLeaf(const FoundLeaves found, Body body) {
    for (size_t tree = 0; tree < found.trees.size(); ++tree) {
      const Token* tokens = found.tokens + tree * found.tree_stride;
      for (size_t row = 0; row < found.rows; ++row) body(row, tokens[row * found.row_stride]);
    }
  }

  void AddVotes(const FoundLeaves& found) const {
    if constexpr (!kIsFloat) {
      if (!table_.linear.empty()) return AddLinearLeaves(found);
    }
    EachLeaf(found, [this](size_t row, Token leaf) {
      for (const Vote& vote : table_.votes[leaf]) {
        AddVote(table_.aggregate, static_cast<Sum>(vote.weight), totals_.At<Sum>(row, vote.output));
      }
    });
  }

  void AddLinearLeaves(const FoundLeaves& found) const {
    const Matrix input = totals_.features->Rows(totals_.first_row, found.rows);
    const auto add_as = [&]<class Real>(Real) {
      input.VisitAs<Real>([&](const auto* values) {
        EachLeaf(found, [&](size_t row, Token leaf) {
          const auto* cells = values + ptrdiff_t(row) * input.row_stride;
          for (const Vote& vote : table_.votes[leaf]) {
            totals_.At<Sum>(row, vote.output) +=
                LinearValue<Real>(leaf, vote.weight, cells, input.column_stride);
          }
        });
      });
    };
    table_.rounds_features ? add_as(float{}) : add_as(double{});
  }

  template <class Real, class Value>
  double LinearValue(Token leaf, double constant, const Value* cells, ptrdiff_t stride) const {
    const std::span<const LinearLeaves::Term> terms = table_.linear.terms[leaf];
    const auto cell = [=](const LinearLeaves::Term& term) -> double {
      return static_cast<Real>(cells[term.feature * stride]);
    };
    double value = constant;
    for (const LinearLeaves::Term& term : terms) value += term.coefficient * cell(term);
    // A missing feature makes the value NaN, so only then need the features be looked at again.
    const auto is_missing = [&](const LinearLeaves::Term& term) { return std::isnan(cell(term)); };
    const bool falls_back = std::isnan(value) && std::ranges::any_of(terms, is_missing);
    return falls_back ? table_.linear.fallbacks[leaf] : value;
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
      doubles = LargeVector<double>(sums_in_float64 ? forest.leaves.size() : 0);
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

void LeafTable::Add(const FoundLeaves& found, const Totals& totals) const {
  WithAdder(*this, totals, [&](const auto& adder) { adder.Add(found); });
}

void LeafTable::Finish(const Totals& totals, size_t rows, double* values) const {
  WithAdder(*this, totals, [&](const auto& adder) { adder.Finish(rows, values); });
}

}  // namespace ortboost::trees
