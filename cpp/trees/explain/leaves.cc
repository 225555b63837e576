#include "trees/explain/leaves.h"

#include <cstring>

#include "core/error.h"

namespace ortboost::trees {
namespace {

Forest VoteForLeafNumbers(const Forest& forest, const LeafNumbers& numbers) {
  Forest numbered;
  numbered.roots = forest.roots;
  numbered.splits = forest.splits;
  numbered.sets = forest.sets;
  numbered.outputs = uint32_t(forest.roots.size());
  numbered.precisions = {forest.precisions.input, forest.precisions.thresholds,
                         Precision::kFloat64};

  constexpr uint32_t kNoTree = UINT32_MAX;
  std::vector<uint32_t> tree_of_split(forest.splits.size(), kNoTree);
  const auto follow = [&](NodeRef& node, uint32_t tree, uint32_t number) {
    if (IsLeaf(node)) {
      node = LeafRef(numbered.leaves.size());
      numbered.leaves.items.push_back({tree == kNoTree ? 0 : tree, double(number)});
      numbered.leaves.Close();
    } else if (tree != kNoTree) {
      Require(tree_of_split[node] == kNoTree || tree_of_split[node] == tree,
              "the model has no leaf numbers, because its trees share subtrees");
      tree_of_split[node] = tree;
    }
  };
  for (uint32_t tree = 0; tree < numbered.outputs; ++tree) {
    follow(numbered.roots[tree], tree, numbers.roots[tree]);
  }
  for (size_t i = forest.splits.size(); i-- > 0;) {  // Parents come after their children.
    follow(numbered.splits[i].if_true, tree_of_split[i], numbers.splits[i].if_true);
    follow(numbered.splits[i].if_false, tree_of_split[i], numbers.splits[i].if_false);
  }
  return numbered;
}

// Gives the leaves the numbers from `next` on, and advances it.
LeafNumbers NumberInOrder(const Forest& forest, uint32_t& next) {
  const auto number = [&](NodeRef node) { return IsLeaf(node) ? next++ : 0; };
  LeafNumbers numbers;
  for (const NodeRef root : forest.roots) numbers.roots.push_back(number(root));
  for (const Split& split : forest.splits) {
    numbers.splits.push_back({number(split.if_true), number(split.if_false)});
  }
  return numbers;
}

}  // namespace

Model MakeLeafModel(const Model& model) {
  ModelParts parts{.columns = model.columns(), .stages = model.stages()};
  for (const Forest* forest : model.AllForests()) {
    // A linear member of an ensemble is stored as a forest, but has no leaves of a trainer's.
    if (forest->leaf_numbers.empty()) continue;
    parts.forests.push_back(VoteForLeafNumbers(*forest, forest->leaf_numbers));
  }
  Require(!parts.forests.empty(), "the model has no leaf numbers, because ",
          model.parts().notes.contains("trainer")
              ? "it has no trees"
              : "an ONNX export does not keep the trainer's. Give ortboost the trainer's own file "
                "or the fitted estimator instead");
  return Model::Build(std::move(parts));
}

std::pair<Model, size_t> MakeCoverageModel(const Model& model) {
  // Linear members and tables are stored as forests too. A trainer's trees have leaf numbers, and
  // an ONNX export's trees are never a stage.
  std::vector<const Forest*> forests = model.AllForests();
  std::erase_if(forests, [](const Forest* forest) { return forest->leaf_numbers.empty(); });
  if (forests.empty()) {
    for (const Forest& forest : model.forests()) forests.push_back(&forest);
  }
  ModelParts parts{.columns = model.columns(), .stages = model.stages()};
  uint32_t leaves = 0;
  for (const Forest* forest : forests) {
    parts.forests.push_back(VoteForLeafNumbers(*forest, NumberInOrder(*forest, leaves)));
  }
  return {Model::Build(std::move(parts)), leaves};
}

void ScoresToLeaves(void* scores, size_t count) {
  auto* cell = static_cast<std::byte*>(scores);
  for (size_t i = 0; i < count; ++i, cell += sizeof(double)) {
    double score = 0;
    std::memcpy(&score, cell, sizeof score);
    const auto leaf = int64_t(score);
    std::memcpy(cell, &leaf, sizeof leaf);
  }
}

}  // namespace ortboost::trees
