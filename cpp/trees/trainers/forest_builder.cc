#include "trees/trainers/forest_builder.h"

#include <array>
#include <utility>

#include "core/error.h"
#include "trees/model/arrange.h"
#include "trees/trainers/options.h"

namespace ortboost::trees {

ForestBuilder::ForestBuilder(uint32_t outputs, Precisions precisions) {
  forest_.outputs = outputs;
  forest_.precisions = precisions;
}

void ForestBuilder::Reserve(size_t splits, size_t leaves, size_t votes) {
  if (splits > kMaxNodes || leaves > kMaxNodes || votes > kMaxVotes) {
    Refuse("it exceeds the limit of ", WithSeparators(kMaxNodes), " splits");
  }
  forest_.splits.reserve(splits);
  forest_.covers.splits.reserve(splits);
  forest_.leaf_numbers.splits.reserve(splits);
  forest_.leaves.bounds.reserve(leaves + 1);
  forest_.leaves.items.reserve(votes);
}

NodeRef ForestBuilder::AddLeaf(uint32_t first_output, std::span<const double> weights) {
  for (const double weight : weights) forest_.leaves.items.push_back({first_output++, weight});
  forest_.leaves.Close();
  return LeafRef(forest_.leaves.size() - 1);
}

NodeRef ForestBuilder::AddSplit(const Test& test, double cover, const Node& left,
                                const Node& right) {
  const Node& if_true = test.true_side == Side::kLeft ? left : right;
  const Node& if_false = test.true_side == Side::kLeft ? right : left;
  Split& split = forest_.splits.emplace_back(test.split);
  split.if_true = if_true.ref;
  split.if_false = if_false.ref;
  forest_.leaf_numbers.splits.push_back({if_true.leaf_number, if_false.leaf_number});

  // A custom objective can make covers negative. That spoils explanations, but no prediction.
  const auto share = [&](const Node& child) {
    const auto fraction = cover == 0 ? 0.0F : float(child.cover / cover);
    has_covers_ &= fraction >= 0 && std::isfinite(fraction);
    return fraction;
  };
  forest_.covers.splits.push_back({share(if_true), share(if_false), test.player});
  return next_split() - 1;
}

void ForestBuilder::AddRoot(const Node& root) {
  forest_.roots.push_back(root.ref);
  forest_.leaf_numbers.roots.push_back(root.leaf_number);
}

Forest ForestBuilder::Finish(size_t columns, const Lists<uint32_t>& combinations) {
  if (forest_.roots.empty()) {  // A model of no rounds gives its base value.
    AddRoot({AddLeaf(0, std::array{0.0}), 0, 0});
  }
  if (has_covers_) {
    Lists<uint32_t>& players = forest_.covers.player_columns;
    for (uint32_t column = 0; column < columns; ++column) players.Append({&column, 1});
    for (size_t i = 0; i < combinations.size(); ++i) players.Append(combinations[i]);
  } else {
    forest_.covers = {};
  }
  Arrange(forest_, [](size_t) { return "a node"; });
  return std::move(forest_);
}

}  // namespace ortboost::trees
