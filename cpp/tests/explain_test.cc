#include <bit>
#include <cstring>
#include <numeric>

#include "tests/each_target.h"
#include "tests/random_forest.h"
#include "tests/small_models.h"
#include "trees/explain/explainer.h"
#include "trees/explain/leaves.h"

namespace ortboost::trees {
namespace {

constexpr Precisions kLikeLightgbm{Precision::kOfInput, Precision::kFloat64, Precision::kFloat64};
constexpr Precisions kLikeCatboost{Precision::kFloat32, Precision::kFloat32, Precision::kFloat64};

// Each feature is a player, and one more player stands for the first two columns together. Some
// children get no training rows, and with `leaks` some shares do not sum to 1.
Forest WithCovers(Forest forest, uint32_t features, bool leaks = false) {
  std::mt19937 random(forest.splits.size());
  for (uint32_t column = 0; column < features; ++column) {
    forest.covers.player_columns.Append({&column, 1});
  }
  forest.covers.player_columns.Append(std::array{0U, 1U});
  for (const Split& split : forest.splits) {
    const float share = random() % 8 == 0 ? float(random() % 2) : float(random() % 1000) / 1000;
    const float whole = leaks && random() % 6 == 0 ? float(random() % 6) / 4 : 1;
    const uint32_t player = split.feature == 0 && random() % 2 == 0 ? features : split.feature;
    forest.covers.splits.push_back({whole * share, whole * (1 - share), player});
  }
  return forest;
}

std::vector<double> Explain(const Explainer& explainer, const Matrix& rows) {
  std::vector<double> values(rows.rows * explainer.outputs() * (explainer.columns() + 1), NAN);
  explainer.Run(rows, values.data(), DType::kFloat64, SerialExecutor());
  return values;
}

std::vector<double> Explain(const Model& model, const Matrix& rows) {
  return Explain(Explainer(model, DType::kFloat64), rows);
}

// Shapley's formula, as a sum over all sets of players. It gives [outputs, columns + 1].
class BruteForce {
 public:
  BruteForce(const Forest& forest, const Matrix& row) : forest_(forest), columns_(row.columns) {
    Forest stumps;
    stumps.sets = forest.sets;
    stumps.precisions = forest.precisions;
    stumps.outputs = uint32_t(forest.splits.size());
    for (Split split : forest.splits) {
      const auto index = uint32_t(stumps.splits.size());
      split.if_true = AddLeaf(stumps, 1, index);
      split.if_false = AddLeaf(stumps, 0, index);
      stumps.splits.push_back(split);
      stumps.roots.push_back(NodeRef(index));
    }
    is_true_ = Predict(Model::Build({.forests = {stumps}}), row, Method::kOracle).scores;
  }

  std::vector<double> Values() const {
    const size_t players = forest_.covers.player_columns.size(), width = columns_ + 1;
    std::vector<double> values(forest_.outputs * width);
    for (uint32_t known = 0; known < 1U << players; ++known) {
      std::vector<double> totals(forest_.outputs);
      for (const NodeRef root : forest_.roots) AddExpectation(root, known, 1, totals);
      const int size = std::popcount(known);
      for (size_t output = 0; output < totals.size(); ++output) {
        if (known == 0) values[output * width + columns_] = totals[output];
        for (size_t player = 0; player < players; ++player) {
          const double weight =
              (known >> player & 1) != 0 ? WeightOf(size - 1, players) : -WeightOf(size, players);
          const std::span<const uint32_t> columns = forest_.covers.player_columns[player];
          for (const uint32_t column : columns) {
            values[output * width + column] += weight * totals[output] / double(columns.size());
          }
        }
      }
    }
    return values;
  }

 private:
  // The share of all orders of the players in which one of them comes just after a set of this
  // size.
  static double WeightOf(int size, size_t players) {
    const auto count = double(players);
    return std::tgamma(size + 1) * std::tgamma(count - size) / std::tgamma(count + 1);
  }

  void AddExpectation(NodeRef node, uint32_t known, double share, std::span<double> totals) const {
    if (IsLeaf(node)) {
      for (const Vote& vote : forest_.leaves[LeafIndex(node)]) {
        totals[vote.output] += share * vote.weight;
      }
      return;
    }
    const Split& split = forest_.splits[node];
    const Covers::OfSplit& cover = forest_.covers.splits[node];
    if ((known >> cover.player & 1) != 0) {
      return AddExpectation(is_true_[node] == 1 ? split.if_true : split.if_false, known, share,
                            totals);
    }
    AddExpectation(split.if_true, known, share * cover.true_share, totals);
    AddExpectation(split.if_false, known, share * cover.false_share, totals);
  }

  const Forest& forest_;
  size_t columns_;
  std::vector<double> is_true_;  // By split.
};

double LargestDifference(std::span<const double> a, std::span<const double> b) {
  REQUIRE(a.size() == b.size());
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double difference = std::abs(a[i] - b[i]);
    if (std::isnan(difference)) return HUGE_VAL;
    largest = std::max(largest, difference);
  }
  return largest;
}

bool HaveSameBits(std::span<const double> a, std::span<const double> b) {
  return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

constexpr std::array kSmallRecipes = {
    Recipe{.features = 5},
    Recipe{.features = 2, .precisions = kLikeLightgbm},
    Recipe{.form = Recipe::kChain, .trees = 2, .leaves = 40, .features = 6},
    Recipe{.form = Recipe::kComplete, .trees = 2, .leaves = 32, .outputs = 3},
    Recipe{.form = Recipe::kSymmetric, .leaves = 16, .features = 4, .precisions = kLikeCatboost},
    Recipe{.form = Recipe::kSymmetric, .trees = 1, .leaves = 128, .features = 4},
    Recipe{.features = 4, .outputs = 3, .votes = 3},
    Recipe{.features = 4, .outputs = 6, .votes = 2},
};

TEST_CASE("SHAP values are those of Shapley's formula") {
  uint32_t seed = 0;
  for (const Recipe& recipe : kSmallRecipes) {
    for (const bool leaks : {false, true}) {
      ForestMaker maker(recipe, ++seed);
      CAPTURE(seed);
      const Forest forest = WithCovers(maker.forest(), recipe.features, leaks);
      const std::vector<double> cells = maker.Cells<double>(12 * recipe.features);
      const Matrix rows = RowsOf(cells, recipe.features);
      std::vector<double> expected;
      for (size_t row = 0; row < rows.rows; ++row) {
        std::ranges::copy(BruteForce(forest, rows.Rows(row, 1)).Values(),
                          std::back_inserter(expected));
      }
      CHECK(LargestDifference(Explain(Model::Build({.forests = {forest}}), rows), expected) < 3e-6);
    }
  }
}

TEST_CASE("SHAP values sum to the margin, and their bits depend on nothing but the row") {
  std::vector<Recipe> recipes(kSmallRecipes.begin(), kSmallRecipes.end());
  // Many quadrature points, fewer than would be exact, and several bundles.
  recipes.push_back({.form = Recipe::kChain, .trees = 1, .leaves = 14, .features = 30});
  recipes.push_back({.form = Recipe::kChain, .trees = 1, .leaves = 120, .features = 200});
  recipes.push_back({.trees = 30, .features = 150, .has_start_values = true});
  uint32_t seed = 100;
  for (const Recipe& recipe : recipes) {
    ForestMaker maker(recipe, ++seed);
    CAPTURE(seed);
    const Model model =
        Model::Build({.forests = {WithCovers(maker.forest(), recipe.features, true)}});
    const std::vector<double> cells = maker.Cells<double>(90 * recipe.features);
    const Matrix rows = RowsOf(cells, recipe.features);
    const std::vector<double> values = Explain(model, rows);
    const size_t width = recipe.features + 1, row_size = recipe.outputs * width;

    std::vector<double> sums(values.size() / width);
    for (size_t i = 0; i < values.size(); ++i) sums[i / width] += values[i];
    CHECK(LargestDifference(sums, Predict(model, rows, Method::kOracle).scores) < 1e-5);

    ForEachTarget([&] {
      CHECK(
          HaveSameBits(Explain(Explainer(model, DType::kFloat64, /*plan_bytes=*/1), rows), values));
      CHECK(HaveSameBits(Explain(model, rows.Rows(70, 3)),
                         std::span(values).subspan(70 * row_size, 3 * row_size)));
    });
  }
}

// A stump that sends a quarter of the training rows to the leaf 1, and the rest to the leaf 2.
Forest StumpWithCovers(Mode mode, const std::vector<double>& operands, Precisions precisions = {}) {
  Forest forest = Stump(mode, operands, precisions);
  forest.covers = {{{0.25F, 0.75F, 0}}, {{0}, {0, 1}}};
  return forest;
}

TEST_CASE("a long set is searched, in a block and in one row") {
  std::vector<double> evens(500), cells(70), expected;
  for (size_t i = 0; i < evens.size(); ++i) evens[i] = 2 * double(i);
  std::iota(cells.begin(), cells.end(), -3);
  for (const double cell : cells) {
    expected.insert(expected.end(), {cell >= 0 && int(cell) % 2 == 0 ? -0.75 : 0.25, 1.75});
  }
  const Model model = Model::Build({.forests = {StumpWithCovers(Mode::kMember, evens)}});
  ForEachTarget([&] { CHECK(Explain(model, RowsOf(cells)) == expected); });
}

TEST_CASE("the head's linear steps combine forests, each of which rounds in its own way") {
  const double threshold = 0.1F, just_above = std::nextafter(threshold, 1);
  Head head;
  head.steps = {CombineStep(Precision::kFloat64, std::array{10.0},
                            std::array{Contribution{0, 0, 4}, Contribution{0, 1, 8}}),
                {Operation::kDivide, Precision::kFloat64, 0, 1, {2}},
                {Operation::kExp, Precision::kFloat64, 0, 1}};
  head.margin_steps = 3;
  head.explained_steps = 2;
  const Model model =
      Model::Build({.forests = {StumpWithCovers(Mode::kLeq, {threshold}, kLikeCatboost),
                                StumpWithCovers(Mode::kLeq, {threshold}, kLikeLightgbm)},
                    .head = head});
  for (const size_t rows : {1, 20}) {
    const std::vector<double> values = Explain(model, RowsOf(std::vector(rows, just_above)));
    CHECK(values[0] == 2 * -0.75 + 4 * 0.25);
    CHECK(values[1] == 5 + 6 * 1.75);
  }
}

TEST_CASE("a feature that a stage looks up is credited to its player's column") {
  Forest forest = StumpWithCovers(Mode::kLeq, {1.5});
  forest.splits[0].feature = 1;
  const Model model =
      Model::Build({.columns = {{InputColumn{}}, {}},
                    .forests = {forest},
                    .stages = {Model::Build({.forests = {Stump(Mode::kLeq, {7})}})}});
  const std::vector<double> cells = {7, 8};
  CHECK(Explain(model, RowsOf(cells)) == std::vector{-0.75, 1.75, 0.25, 1.75});
}

TEST_CASE("two classes whose shares sum to 1 get opposite values") {
  ForestMaker maker({.features = 4, .outputs = 2, .votes = 2, .precisions = kLikeLightgbm}, 1);
  Forest forest = WithCovers(maker.forest(), 4);
  for (size_t i = 0; i < forest.leaves.items.size(); i += 2) {
    forest.leaves.items[i + 1].weight = 1 - forest.leaves.items[i].weight;
  }
  const std::vector<double> cells = maker.Cells<double>(4);
  const std::vector<double> values = Explain(Model::Build({.forests = {forest}}), RowsOf(cells, 4));
  CHECK(LargestDifference(values, BruteForce(forest, RowsOf(cells, 4)).Values()) < 3e-6);
  for (size_t column = 0; column < 4; ++column) CHECK(values[column] == -values[5 + column]);
}

TEST_CASE("a rare leaf that is huge, or leaves beyond float32's range, cost no accuracy") {
  for (const double unit : {1e-60, 1.0, 1e60}) {
    Forest forest = StumpWithCovers(Mode::kLeq, {0}, kLikeLightgbm);
    forest.splits.push_back({{5}, 1, 0, AddLeaf(forest, 1e7), Mode::kLeq, false});
    forest.covers = {{{0.25F, 0.75F, 0}, {1 - 1e-7F, 1e-7F, 1}}, {{0, 1}, {0, 1, 2}}};
    forest.roots = {1};
    for (Vote& vote : forest.leaves.items) vote.weight *= unit;
    const std::vector<double> cells = {0, 0};
    CHECK(LargestDifference(Explain(Model::Build({.forests = {forest}}), RowsOf(cells, 2)),
                            BruteForce(forest, RowsOf(cells, 2)).Values()) < 1e-6 * unit);
  }
}

TEST_CASE("a model without SHAP values is refused by name") {
  const auto explain = [](const ModelParts& parts) {
    const Explainer explainer(Model::Build(parts), DType::kFloat64);
  };
  Forest forest = StumpWithCovers(Mode::kLeq, {0});
  CHECK_FAILS(explain({.forests = {Stump(Mode::kLeq, {0})}}), "the trainer's own file");
  CHECK_FAILS(explain({.forests = {forest, PassThrough(1)}}), "linear leaves");
  CHECK_FAILS(explain({.forests = {forest}, .notes = {{"unexplained", "1"}}}), "no sum");
  forest.roots = {0, 0};
  CHECK_FAILS(explain({.forests = {forest}}), "share subtrees");
  forest.leaves.items[0].weight = INFINITY;
  CHECK_FAILS(explain({.forests = {forest}}), "infinite");
  forest.aggregate = Aggregate::kMax;
  CHECK_FAILS(explain({.forests = {forest}}), "greatest");
}

TEST_CASE("the leaf model gives the trainer's numbers, even for leaves that are equal") {
  Forest forest = Stump(Mode::kLeq, {0});
  CHECK_FAILS(MakeLeafModel(Model::Build({.forests = {forest}})), "the trainer's own file");
  forest.splits[0].if_false = forest.splits[0].if_true;
  forest.roots = {0, LeafRef(1)};
  forest.leaf_numbers = {{0, 7}, {{3, (1 << 24) + 1}}};
  const Model leaves = MakeLeafModel(Model::Build({.forests = {forest, PassThrough(1)}}));
  CHECK(ScoresOf(leaves, {0, 1}) == std::vector<double>{3, 7, (1 << 24) + 1, 7});
}

}  // namespace
}  // namespace ortboost::trees
