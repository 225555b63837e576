#include "trees/predict/oracle.h"

#include <algorithm>
#include <cmath>

#include "trees/predict/finish.h"

namespace ortboost::trees {
namespace {

// Widening a float32 to double changes no comparison.
bool Holds(const Forest& forest, const Split& split, double x) {
  if (std::isnan(x)) return split.missing_is_true || split.mode == Mode::kNeq;
  switch (split.mode) {
    case Mode::kLeq:
      return x <= split.operand;
    case Mode::kLt:
      return x < split.operand;
    case Mode::kGte:
      return x >= split.operand;
    case Mode::kGt:
      return x > split.operand;
    case Mode::kEq:
      return x == split.operand;
    case Mode::kNeq:
      return x != split.operand;
    case Mode::kMember:
      break;
  }
  return std::ranges::binary_search(forest.Members(split), x);
}

}  // namespace

void PredictPlainly(const Forest& forest, const Matrix& input, const Outputs& outputs) {
  const Finisher finisher(forest);
  input.Visit([&]<class Value>(const Value* values) {
    using Real = std::conditional_t<std::is_same_v<Value, double>, double, float>;
    std::vector<Real> totals(forest.targets);
    for (size_t row = 0; row < input.rows; ++row) {
      const Value* x = values + ptrdiff_t(row) * input.row_stride;
      std::ranges::fill(totals, EmptyTotal<Real>(forest.aggregate));
      for (NodeRef node : forest.roots) {
        while (!IsLeaf(node)) {
          const Split& split = forest.splits[node];
          const auto value = static_cast<Real>(x[split.feature * input.column_stride]);
          node = Holds(forest, split, value) ? split.if_true : split.if_false;
        }
        for (const Vote& vote : forest.leaves[LeafIndex(node)]) {
          AddVote(forest.aggregate, static_cast<Real>(vote.weight), totals[vote.target]);
        }
      }
      finisher.Finish(Totals<Real>{totals.data(), 0, 1}, row, 1, outputs);
    }
  });
}

}  // namespace ortboost::trees
