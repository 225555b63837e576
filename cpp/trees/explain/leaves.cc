#include "trees/explain/leaves.h"

#include <cstring>

#include "core/error.h"

namespace ortboost::trees {
namespace {

Forest VoteForLeafNumbers(const Forest& forest) {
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
    follow(numbered.roots[tree], tree, forest.leaf_numbers.roots[tree]);
  }
  for (size_t i = forest.splits.size(); i-- > 0;) {  // Parents come after their children.
    follow(numbered.splits[i].if_true, tree_of_split[i], forest.leaf_numbers.splits[i].if_true);
    follow(numbered.splits[i].if_false, tree_of_split[i], forest.leaf_numbers.splits[i].if_false);
  }
  return numbered;
}

}  // namespace

Model MakeLeafModel(const Model& model) {
  ModelParts parts{.columns = model.columns(), .stages = model.stages()};
  for (const Forest* forest : model.AllForests()) {
    // A linear member of an ensemble is stored as a forest, but has no leaves of a trainer's.
    if (!forest->leaf_numbers.empty()) parts.forests.push_back(VoteForLeafNumbers(*forest));
  }
  Require(!parts.forests.empty(), "the model has no leaf numbers, because ",
          model.parts().notes.contains("trainer")
              ? "it has no trees"
              : "an ONNX export does not keep the trainer's. Give ortboost the trainer's own file "
                "or the fitted estimator instead");
  return Model::Build(std::move(parts));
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
