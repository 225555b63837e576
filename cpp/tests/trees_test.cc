#include <bit>

#include "tests/each_target.h"
#include "tests/random_forest.h"
#include "trees/predict/predictor.h"

namespace ortboost::trees {
namespace {

constexpr std::array kMethods = {Method::kAutomatic,
                                 Method::kScan,
                                 Method::kSweep,
                                 Method::kWalkByRow,
                                 Method::kWalkByTree,
                                 Method::kWalkByRowUnconverted,
                                 Method::kWalkByTreeUnconverted};

template <class Value>
constexpr DType kType = std::is_same_v<Value, float>     ? DType::kFloat32
                        : std::is_same_v<Value, double>  ? DType::kFloat64
                        : std::is_same_v<Value, int32_t> ? DType::kInt32
                                                         : DType::kInt64;

// Which NaN comes of arithmetic on two of them depends on the order of an instruction's operands.
bool SameBits(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

std::vector<double> Scores(const Predictor& predictor, const Matrix& input) {
  std::vector<double> scores(input.rows * predictor.widths().scores, -1);
  predictor.Run(input, {scores.data(), DType::kFloat64, nullptr}, SerialExecutor());
  return scores;
}

// Every method on every target must give the oracle's bits. Each batch ends with the input's
// memory, so that the sanitizer sees a read past it.
template <class Value = float>
void CheckAgainstOracle(const Recipe& recipe, std::vector<size_t> batches = {1, 3, 100},
                        bool column_major = false) {
  ForestMaker maker(recipe, uint32_t(recipe.leaves + recipe.features));
  const size_t rows = batches.back(), columns = recipe.features;
  const std::vector<Value> cells = maker.template Cells<Value>(rows * columns);
  const Matrix input{cells.data(),
                     kType<Value>,
                     rows,
                     columns,
                     ptrdiff_t(column_major ? 1 : columns),
                     ptrdiff_t(column_major ? rows : 1)};
  const Model model = maker.model();
  const auto expected = Scores(Predictor(model, input.type, Method::kOracle), input);
  ForEachTarget([&] {
    for (const Method method : kMethods) {
      const Predictor predictor(model, input.type, method);
      for (const size_t batch : batches) {
        const std::vector<double> actual = Scores(predictor, input.Rows(rows - batch, batch));
        INFO("method ", int(method), ", ", batch, " rows, ", recipe.leaves, " leaves, ", columns,
             " features");
        REQUIRE(std::ranges::equal(actual, std::span(expected).last(actual.size()), SameBits));
      }
    }
  });
}

TEST_CASE("batches around every block edge") {
  const std::vector<size_t> batches = {1,  2,  11, 12, 15,  16,  17,  31,   32,
                                       33, 63, 64, 65, 511, 512, 513, 1025, 2049};
  CheckAgainstOracle({}, batches);
  CheckAgainstOracle({.all_modes = false}, batches, /*column_major=*/true);
  CheckAgainstOracle({.trees = 2}, {16'385});
}

TEST_CASE("every type of input") {
  for (const bool column_major : {false, true}) {
    CheckAgainstOracle<double>({.thresholds = 400}, {1, 17, 600}, column_major);
    CheckAgainstOracle<double>({.leaves = 600, .outputs = 3, .votes = 3}, {1, 70}, column_major);
    CheckAgainstOracle<int32_t>({}, {1, 17, 100}, column_major);
    CheckAgainstOracle<int64_t>({}, {1, 17, 100}, column_major);
  }
}

TEST_CASE("complete and symmetric trees of every depth") {
  for (size_t leaves = 1; leaves <= 1024; leaves *= 2) {
    for (const auto form : {Recipe::kComplete, Recipe::kSymmetric}) {
      CheckAgainstOracle({.form = form, .trees = 2, .leaves = leaves, .all_modes = false},
                         {1, 512});
    }
  }
}

TEST_CASE("lopsided trees around every size of table") {
  for (const size_t leaves : {16, 17, 33, 49, 64, 65, 81, 97, 113, 128, 129, 256, 257}) {
    CheckAgainstOracle({.form = Recipe::kChain, .trees = 2, .leaves = leaves, .all_modes = false});
    CheckAgainstOracle({.leaves = leaves + leaves / 2, .all_modes = leaves % 2 == 0}, {1, 512});
  }
  CheckAgainstOracle({.form = Recipe::kComplete, .trees = 1, .leaves = 2048});
  CheckAgainstOracle({.trees = 4, .leaves = 4000});
}

TEST_CASE("numbers of trees around every group") {
  for (const size_t trees : {1, 15, 16, 17, 63, 64, 65, 2049}) {
    CheckAgainstOracle({.trees = trees, .leaves = 4, .all_modes = trees % 2 == 1}, {1, 20});
  }
}

TEST_CASE("any number of thresholds for a feature") {
  for (const uint32_t thresholds : {12, 31, 33, 100, 255, 300, 3000}) {
    CheckAgainstOracle({.trees = 20 + thresholds / 20,
                        .leaves = 200,
                        .features = 1,
                        .thresholds = thresholds,
                        .all_modes = false,
                        .nan_is_zero = thresholds != 300});
  }
}

TEST_CASE("any number of features") {
  for (const uint32_t features : {1, 16, 17, 33, 49, 64, 65, 97, 128, 129}) {
    CheckAgainstOracle(
        {.trees = 40, .leaves = 50, .features = features, .all_modes = false, .nan_is_zero = true},
        {2, 40});
  }
  CheckAgainstOracle({.trees = 100, .leaves = 150, .features = 5000}, {1, 35});
}

TEST_CASE("a tree too large for short jumps") {
  CheckAgainstOracle(
      {.form = Recipe::kComplete, .trees = 1, .leaves = 1 << 17, .all_modes = false});
}

TEST_CASE("shared subtrees") { CheckAgainstOracle({.form = Recipe::kShared, .trees = 12}); }

TEST_CASE("every layout of leaves, and every aggregate") {
  for (const uint32_t outputs : {2, 5, 9, 16, 21}) {
    CheckAgainstOracle({.trees = 9, .outputs = outputs});
    CheckAgainstOracle({.outputs = outputs, .votes = outputs});
  }
  CheckAgainstOracle({.outputs = 3, .votes = 2, .averages = true});
  CheckAgainstOracle({.outputs = 40'000, .votes = 2}, {3});
  for (const auto aggregate : {Aggregate::kMin, Aggregate::kMax}) {
    CheckAgainstOracle({.outputs = 3, .votes = 2, .aggregate = aggregate});
  }
}

TEST_CASE("every mix of precisions, with start values") {
  using enum Precision;
  for (const Precision input : {kOfInput, kFloat32}) {
    for (const Precision sums : {kFloat32, kFloat64}) {
      for (const auto& [outputs, votes] : {std::pair(2U, 1U), {5U, 5U}, {5U, 2U}}) {
        const Recipe recipe{.outputs = outputs,
                            .votes = votes,
                            .precisions = {input, kFloat64, sums},
                            .has_start_values = true};
        CheckAgainstOracle<float>(recipe);
        CheckAgainstOracle<double>(recipe);
      }
    }
  }
  CheckAgainstOracle({.leaves = 600, .precisions = {.sums = kFloat64}}, {1, 600});
}

TEST_CASE("linear leaves") {
  const Recipe recipe{
      .outputs = 2, .precisions = {.sums = Precision::kFloat64}, .has_linear_leaves = true};
  CheckAgainstOracle<float>(recipe, {1, 3, 2100});
  CheckAgainstOracle<double>(recipe, {1, 100}, /*column_major=*/true);
}

}  // namespace
}  // namespace ortboost::trees
