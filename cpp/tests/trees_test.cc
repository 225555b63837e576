#include <bit>

#include "tests/each_target.h"
#include "tests/random_forest.h"
#include "tests/thread_for_each_task.h"
#include "trees/predict/predictor.h"
#include "trees/predict/schedule.h"

namespace ortboost::trees {
namespace {

constexpr std::array kMethods = {Method::kAutomatic, Method::kScan,       Method::kSweep,
                                 Method::kWalkByRow, Method::kWalkByTree, Method::kWalkInPlace};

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

std::vector<double> Scores(const Predictor& predictor, const Matrix& input,
                           const Executor& executor = SerialExecutor()) {
  std::vector<double> scores(input.rows * predictor.widths().scores, -1);
  predictor.Run(input, {scores.data(), DType::kFloat64, nullptr}, executor);
  return scores;
}

// The kernels that a block of this many rows runs on.
std::vector<Method> KernelsFor(const Forest& forest, size_t rows,
                               Method method = Method::kAutomatic) {
  const LeafTable leaves(forest, /*input_is_float64=*/false);
  return Schedule<float>(forest, leaves, method).MethodsFor(rows);
}

bool Uses(const Forest& forest, size_t rows, Method kernel, Method method = Method::kAutomatic) {
  return std::ranges::count(KernelsFor(forest, rows, method), kernel) > 0;
}

// A forest that is too large for the kernel that was asked for is walked instead. So each test says
// which kernels it means to try, and fails if it would only try the walk again.
enum class Fits { kAll, kSweepAndWalk, kWalk };

struct Trial {
  std::vector<size_t> batches = {1, 3, 100};
  Fits fits = Fits::kAll;
  bool column_major = false;
};

// Every method on every target must give the oracle's bits. Each batch ends with the input's
// memory, so that the sanitizer sees a read past it.
template <class Value = float>
void CheckAgainstOracle(const Recipe& recipe, const Trial& trial = {}) {
  INFO(recipe.trees, " trees, ", recipe.leaves, " leaves, ", recipe.features, " features");
  ForestMaker maker(recipe, uint32_t(recipe.leaves + recipe.features));
  CHECK(Uses(maker.forest(), 2, Method::kScan, Method::kScan) == (trial.fits == Fits::kAll));
  CHECK(Uses(maker.forest(), 2, Method::kSweep, Method::kSweep) == (trial.fits != Fits::kWalk));

  const size_t rows = trial.batches.back(), columns = recipe.features;
  const std::vector<Value> cells = maker.template Cells<Value>(rows * columns);
  const Matrix input{cells.data(),
                     kType<Value>,
                     rows,
                     columns,
                     ptrdiff_t(trial.column_major ? 1 : columns),
                     ptrdiff_t(trial.column_major ? rows : 1)};
  const Model model = maker.model();
  const auto expected = Scores(Predictor(model, input.type, Method::kOracle), input);
  ForEachTarget([&] {
    for (const Method method : kMethods) {
      const Predictor predictor(model, input.type, method);
      for (const size_t batch : trial.batches) {
        const std::vector<double> actual = Scores(predictor, input.Rows(rows - batch, batch));
        INFO("method ", int(method), ", ", batch, " rows");
        REQUIRE(std::ranges::equal(actual, std::span(expected).last(actual.size()), SameBits));
      }
    }
  });
}

Fits FitsOfLeaves(size_t leaves) {
  if (leaves <= kMaxScanLeaves) return Fits::kAll;
  return leaves <= kMaxSweepLeaves ? Fits::kSweepAndWalk : Fits::kWalk;
}

constexpr Precisions kFloat64Sums = {.sums = Precision::kFloat64};

TEST_CASE("batches around every block edge") {
  const std::vector<size_t> batches = {1,  2,  3,   8,   9,   15,  16,  17,  31,  32,  33,   63,
                                       64, 65, 127, 128, 129, 256, 257, 511, 512, 513, 1025, 2049};
  CheckAgainstOracle({}, {batches});
  CheckAgainstOracle(
      {.form = Recipe::kComplete, .leaves = 16, .precisions = kFloat64Sums, .all_modes = false},
      {.batches = batches, .column_major = true});
  CheckAgainstOracle({.trees = 2}, {{16'385}});
}

TEST_CASE("every type of input") {
  for (const bool column_major : {false, true}) {
    const Trial trial{.batches = {1, 17, 100}, .column_major = column_major};
    CheckAgainstOracle<double>({.thresholds = 400}, {{1, 17, 600}, Fits::kAll, column_major});
    CheckAgainstOracle<double>({.leaves = 600, .outputs = 3, .votes = 3},
                               {{1, 70}, Fits::kSweepAndWalk, column_major});
    CheckAgainstOracle<double>({.precisions = {.input = Precision::kFloat32}}, trial);
    CheckAgainstOracle<int32_t>({}, trial);
    CheckAgainstOracle<int64_t>({}, trial);
  }
}

TEST_CASE("complete and symmetric trees of every depth") {
  for (size_t leaves = 1; leaves <= 1024; leaves *= 2) {
    for (const auto form : {Recipe::kComplete, Recipe::kSymmetric}) {
      Recipe recipe{.form = form, .trees = 2, .leaves = leaves, .all_modes = false};
      CheckAgainstOracle(recipe, {{1, 60, 512}, FitsOfLeaves(leaves)});
      recipe.all_modes = true;
      recipe.precisions = kFloat64Sums;
      CheckAgainstOracle(recipe, {{2, 100, 200}, FitsOfLeaves(leaves)});
    }
  }
}

TEST_CASE("complete and symmetric trees of mixed depths") {
  for (const auto form : {Recipe::kComplete, Recipe::kSymmetric}) {
    CheckAgainstOracle({.form = form, .trees = 70, .leaves = 32, .has_mixed_depths = true});
  }
}

TEST_CASE("lopsided trees around every size of table") {
  for (const size_t leaves : {16, 17, 33, 49, 64, 65, 81, 97, 113, 128, 129, 256, 257}) {
    Recipe recipe{.form = Recipe::kChain, .trees = 2, .leaves = leaves, .all_modes = false};
    CheckAgainstOracle(recipe, {.fits = FitsOfLeaves(leaves)});
    recipe.form = Recipe::kLopsided;
    recipe.all_modes = leaves % 2 == 0;
    CheckAgainstOracle(recipe, {{1, 40, 512}, FitsOfLeaves(leaves)});
    recipe.precisions = kFloat64Sums;
    CheckAgainstOracle(recipe, {{200}, FitsOfLeaves(leaves)});
  }
  CheckAgainstOracle({.form = Recipe::kComplete, .trees = 1, .leaves = 2048},
                     {.fits = Fits::kSweepAndWalk});
  CheckAgainstOracle({.trees = 4, .leaves = 4000}, {.fits = Fits::kSweepAndWalk});
}

TEST_CASE("long chains, which rows leave at any depth") {
  for (const size_t trees : {1, 20}) {
    const Recipe recipe{.form = Recipe::kOneHot, .trees = trees, .leaves = 300, .features = 200};
    CheckAgainstOracle(recipe, {{1, 5, 100}, Fits::kSweepAndWalk});
  }
}

TEST_CASE("numbers of trees around every group") {
  for (const size_t trees : {1, 15, 16, 17, 63, 64, 65, 2049}) {
    CheckAgainstOracle({.trees = trees, .leaves = 4, .all_modes = trees % 2 == 1}, {{1, 20}});
  }
}

TEST_CASE("any number of thresholds for a feature") {
  for (const uint32_t thresholds : {12, 31, 33, 100, 255, 300, 3000}) {
    const Recipe recipe{.trees = 20 + thresholds / 20,
                        .leaves = 200,
                        .features = 1,
                        .thresholds = thresholds,
                        .all_modes = false,
                        .nan_is_zero = thresholds != 300};
    CheckAgainstOracle<float>(recipe);
    if (thresholds % 100 == 0) CheckAgainstOracle<double>(recipe, {{40}});
  }
}

TEST_CASE("any number of features") {
  for (const uint32_t features : {1, 16, 17, 33, 49, 64, 65, 97, 128, 129}) {
    CheckAgainstOracle(
        {.trees = 40, .leaves = 50, .features = features, .all_modes = false, .nan_is_zero = true},
        {{2, 40}, features <= kMaxRankBytes ? Fits::kAll : Fits::kSweepAndWalk});
  }
  CheckAgainstOracle({.trees = 100, .leaves = 150, .features = 5000},
                     {{1, 35}, Fits::kSweepAndWalk});
  CheckAgainstOracle({.features = 5000}, {{1, 35}});  // Of which the trees read few.
}

TEST_CASE("a tree too large for short jumps") {
  CheckAgainstOracle({.form = Recipe::kComplete, .trees = 1, .leaves = 1 << 17, .all_modes = false},
                     {.fits = Fits::kWalk});
}

TEST_CASE("shared subtrees") {
  CheckAgainstOracle({.form = Recipe::kShared, .trees = 12});

  // Eight splits that each lead twice to the next unfold into 256 leaves, for every tree.
  Forest forest = ForestMaker({.form = Recipe::kChain, .trees = 1, .leaves = 9}, 0).forest();
  for (size_t i = 1; i < forest.splits.size(); ++i) {
    forest.splits[i].if_true = forest.splits[i].if_false = NodeRef(i - 1);
  }
  CHECK(Uses(forest, 2, Method::kScan, Method::kScan));
  forest.roots.resize(1000, forest.roots[0]);
  CHECK(!Uses(forest, 2, Method::kScan, Method::kScan));
  CHECK(!Uses(forest, 2, Method::kSweep, Method::kSweep));
}

TEST_CASE("every layout of leaves, and every aggregate") {
  for (const uint32_t outputs : {2, 5, 9, 16, 21}) {
    CheckAgainstOracle({.trees = 9, .outputs = outputs});
    CheckAgainstOracle({.outputs = outputs, .votes = outputs});
  }
  CheckAgainstOracle({.trees = 150, .outputs = 3, .precisions = kFloat64Sums}, {{1, 20}});
  CheckAgainstOracle({.trees = 70, .outputs = 3, .votes = 3}, {{1, 20, 300}});
  CheckAgainstOracle({.outputs = 3, .votes = 2, .averages = true});
  CheckAgainstOracle({.outputs = 40'000, .votes = 2}, {{3}});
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
  CheckAgainstOracle({.leaves = 600, .precisions = kFloat64Sums}, {{1, 600}, Fits::kSweepAndWalk});
}

TEST_CASE("linear leaves") {
  Recipe recipe{.outputs = 2, .precisions = kFloat64Sums, .has_linear_leaves = true};
  CheckAgainstOracle<float>(recipe, {{1, 3, 2100}});
  CheckAgainstOracle<double>(recipe, {.batches = {1, 100}, .column_major = true});
  recipe.leaves = 1;  // This is how a linear model arrives.
  recipe.precisions.input = Precision::kFloat32;
  CheckAgainstOracle<double>(recipe);
}

TEST_CASE("threads that share the trees of one block keep the bits") {
  ForestMaker maker({.trees = 1500, .leaves = 60, .outputs = 2}, 0);
  const std::vector<float> cells = maker.Cells<float>(size_t{60} * 7);
  const Matrix input{cells.data(), DType::kFloat32, 60, 7, 7, 1};
  const Model model = maker.model();
  const auto expected = Scores(Predictor(model, input.type, Method::kOracle), input);
  for (const Method method : kMethods) {
    CAPTURE(int(method));
    const Predictor predictor(model, input.type, method);
    const ThreadForEachTask executor;
    for (int repeat = 0; repeat < 3; ++repeat) {
      CHECK(std::ranges::equal(Scores(predictor, input, executor), expected, SameBits));
    }
    CHECK(executor.tasks() > 0);
  }

  const ThreadForEachTask executor;
  Scores(Predictor(ForestMaker({}, 0).model(), input.type), input, executor);
  CHECK(executor.tasks() == 0);  // A small forest is not worth a thread.
}

TEST_CASE("each kind of forest runs on the kernel that suits it") {
  using enum Method;
  const auto plain = [](Recipe recipe) {
    recipe.all_modes = false;
    recipe.nan_is_zero = true;
    return ForestMaker(recipe, 0).forest();
  };
  const Forest boosted = plain({.form = Recipe::kComplete, .trees = 128, .leaves = 64});
  const Forest deep = plain({.form = Recipe::kLopsided, .trees = 16, .leaves = 3000});
  const Forest chains = plain({.form = Recipe::kChain, .trees = 16, .leaves = 2000});
  const Forest wide = plain({.form = Recipe::kComplete, .leaves = 512, .features = 100'000});
  ForEachTarget([&] {
    CHECK(KernelsFor(boosted, 1) == std::vector{ScanHasShuffles() ? kScan : kWalkByRow});
    CHECK(KernelsFor(boosted, 100) == std::vector{kSweep});
    CHECK(KernelsFor(deep, 4) == std::vector{kWalkByRow});
    CHECK(KernelsFor(deep, 512) == std::vector{kWalkByTree});
    // Rows leave these early, and a sweep would visit all of their splits.
    CHECK(KernelsFor(chains, 100) == std::vector{kWalkByTree});
    CHECK(KernelsFor(wide, 1) == std::vector{kWalkInPlace});
    CHECK(KernelsFor(wide, 512) == std::vector{kWalkInPlace});
  });
}

}  // namespace
}  // namespace ortboost::trees
