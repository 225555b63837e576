// What predictions do not show of the trainers' readers. The Python tests compare their answers.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <random>

#include "trees/trainers/document.h"
#include "trees/trainers/read.h"
#include "trees/trainers/routing.h"

namespace ortboost::trees {
namespace {

struct Edge {
  float share;
  uint32_t leaf_number;

  bool operator==(const Edge&) const = default;
};

// A split's player, and its true and its false edge.
void CheckSplit(const Forest& forest, NodeRef split, uint32_t player, Edge if_true, Edge if_false) {
  const Covers::OfSplit cover = forest.covers.splits.at(split);
  const LeafNumbers::OfSplit numbers = forest.leaf_numbers.splits.at(split);
  CHECK(cover.player == player);
  CHECK(Edge{cover.true_share, numbers.if_true} == if_true);
  CHECK(Edge{cover.false_share, numbers.if_false} == if_false);
}

TEST_CASE("a list may hold numbers and then lists") {
  const Document document = Document::FromJson("[1, 2, [3, 4], [5, [], 6]]");
  const std::vector<Document::Value> items = document.root().Items();
  REQUIRE(items.size() == 4);
  CHECK(items[1].Number() == 2);
  CHECK(std::ranges::equal(items[2].Numbers(), std::array{3.0, 4.0}));
  CHECK(items[3].Items().at(1).Numbers().empty());
  CHECK(items[3].Items().at(2).Number() == 6);
}

TEST_CASE("a routing sends each number where its last stretch did") {
  constexpr float kInfinity = Routing<float>::kInfinity;
  const float above_one = std::nextafter(1.0F, 2.0F);
  const std::array points = {-kInfinity, -1.0F, 0.0F, 0.5F, 1.0F, above_one, 3.0F, kInfinity};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 500; ++trial) {
    Routing<float> routing;
    std::array<Side, points.size()> expected{};
    for (int stretch = 0; stretch < 5; ++stretch) {
      const size_t first = random() % points.size();
      const size_t last = first + random() % (points.size() - first);
      const auto side = Side(random() % 2);
      routing.Send(points[first], points[last], side);
      std::fill(expected.begin() + first, expected.begin() + last + 1, side);
    }
    const std::span<const double> bounds = routing.bounds();
    REQUIRE(std::ranges::adjacent_find(bounds, std::greater_equal()) == bounds.end());
    for (size_t i = 0; i < points.size(); ++i) {
      const bool turns = (std::ranges::lower_bound(bounds, points[i]) - bounds.begin()) % 2 == 1;
      REQUIRE((turns ? Opposite(routing.lowest()) : routing.lowest()) == expected[i]);
    }
  }
}

TEST_CASE("XGBoost's covers are hessians, and its leaves have their nodes' numbers") {
  const Model model = ReadTrainerFile(R"({"learner": {"attributes": {},
      "gradient_booster": {"name": "gbtree", "model": {"tree_info": [0], "trees": [{
        "left_children": [1, -1, 3, -1, -1], "right_children": [2, -1, 4, -1, -1],
        "split_indices": [1, 0, 0, 0, 0], "split_conditions": [0.5, 1, 2.5, 3, 4],
        "default_left": [0, 0, 0, 0, 0], "split_type": [0, 0, 0, 0, 0],
        "sum_hessian": [8, 2, 6, 3, 3], "tree_param": {}}]}},
      "learner_model_param": {"base_score": "5E-1", "num_feature": "2"},
      "objective": {"name": "reg:squarederror"}}, "version": [2, 0, 0]})");
  const Forest& forest = model.forests()[0];
  CheckSplit(forest, forest.roots[0], 1, {0.25, 1}, {0.75, 0});
  CheckSplit(forest, forest.splits[forest.roots[0]].if_false, 0, {0.5, 3}, {0.5, 4});
}

TEST_CASE("LightGBM's covers are counts, and not weights") {
  const Model model = ReadTrainerFile(R"(tree
      version=v4
      num_tree_per_iteration=1
      max_feature_idx=1
      feature_names=a b
      Tree=0
      num_leaves=3
      split_feature=1 0
      threshold=0.5 2.5
      decision_type=2 2
      left_child=1 -1
      right_child=-2 -3
      leaf_value=1 2 3
      leaf_weight=1 1 1
      leaf_count=1 12 3
      internal_count=16 4
      end of trees
      end of parameters)");
  const Forest& forest = model.forests()[0];
  CheckSplit(forest, forest.roots[0], 1, {0.25, 0}, {0.75, 1});
  CheckSplit(forest, forest.splits[forest.roots[0]].if_true, 0, {0.25, 0}, {0.75, 2});
}

TEST_CASE("CatBoost's last split is the root, and a CTR's categories are one player") {
  const Model model = ReadTrainerFile(R"({
      "ctr_data": {"both": {"counter_denominator": 0, "hash_stride": 3, "hash_map": ["7", 1, 3]}},
      "features_info": {
        "float_features": [
          {"feature_index": 0, "flat_feature_index": 1, "has_nans": false, "borders": [0.5]}],
        "categorical_features": [
          {"feature_index": 0, "flat_feature_index": 0},
          {"feature_index": 1, "flat_feature_index": 2}],
        "ctrs": [{"identifier": "both", "ctr_type": "Borders", "target_border_idx": 0,
          "prior_numerator": 0, "prior_denomerator": 1, "shift": 0, "scale": 15, "borders": [4],
          "elements": [
            {"combination_element": "cat_feature_value", "cat_feature_index": 0},
            {"combination_element": "cat_feature_value", "cat_feature_index": 1},
            {"combination_element": "float_feature", "float_feature_index": 0, "border": 0.5}]}]},
      "oblivious_trees": [{"splits": [{"split_index": 0}, {"split_index": 1}],
        "leaf_values": [1, 2, 3, 4], "leaf_weights": [0, 0, 1, 3]}],
      "scale_and_bias": [2, [1]]})");
  const Forest& forest = model.forests()[0];
  const Split& root = forest.splits[forest.roots[0]];
  CheckSplit(forest, forest.roots[0], 3, {0, 0}, {1, 0});
  CheckSplit(forest, root.if_true, 1, {0, 0}, {0, 1});
  CheckSplit(forest, root.if_false, 1, {0.25, 2}, {0.75, 3});
  CHECK(std::ranges::equal(forest.covers.player_columns[3], std::array{0, 2}));
  CHECK(model.head().explained_steps == 2);
}

}  // namespace
}  // namespace ortboost::trees
