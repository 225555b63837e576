#include "trees/trainers/forest_builder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.h"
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

void ForestBuilder::AddRoot(const Node& root) {
  forest_.roots.push_back(root.ref);
  forest_.leaf_numbers.roots.push_back(root.leaf_number);
}

Forest ForestBuilder::Finish(size_t columns, const Lists<uint32_t>& combinations) {
  // A model of no rounds gives its base value.
  if (forest_.roots.empty()) AddRoot(AddLeaf(0, 0, 0, std::array{0.0}));
  // Old files lack covers, and a custom objective can make them negative.
  const auto is_usable = [](const Covers::OfSplit& cover) {
    return cover.true_share >= 0 && cover.false_share >= 0 &&
           std::isfinite(cover.true_share + cover.false_share);
  };
  if (std::ranges::all_of(forest_.covers.splits, is_usable)) {
    Lists<uint32_t>& players = forest_.covers.player_columns;
    for (uint32_t column = 0; column < columns; ++column) players.Append({&column, 1});
    for (size_t i = 0; i < combinations.size(); ++i) players.Append(combinations[i]);
  } else {
    forest_.covers = {};
  }
  return std::move(forest_);
}

}  // namespace ortboost::trees
