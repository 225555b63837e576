#include "trees/model/fold.h"

#include <random>

#include "tests/small_models.h"
#include "trees/model/lines.h"

namespace ortboost::trees {
namespace {

constexpr Precisions kWide{Precision::kOfInput, Precision::kFloat64, Precision::kFloat64};

Forest FoldOne(const Forest& forest, const StepFunction& function, uint32_t codes = 0) {
  const std::vector<Source> sources = {{0, 0, function, codes}};
  return Fold(forest, sources, Precision::kOfInput);
}

std::vector<double> ScoresOf(const Forest& forest, const std::vector<double>& cells) {
  return ScoresOf(Model::Build({.forests = {forest}}), cells);
}

std::vector<double> OperandsOf(const Forest& stump) {
  const std::span<const double> operands = stump.OperandsOf(stump.splits[0]);
  return {operands.begin(), operands.end()};
}

TEST_CASE("a folded split answers as the split does for the function's value") {
  const std::vector<double> levels = {-HUGE_VAL, -1, 0, 1, 2, 3, HUGE_VAL, NAN};
  for (uint32_t round = 0; round < 400; ++round) {
    std::mt19937 random(round);
    const auto draw = [&] { return levels[random() % levels.size()]; };
    const auto mode = Mode(round % 8);
    Forest stump =
        Stump(mode, UsesSet(mode) ? std::vector{-1.0, 1.0, 2.0} : std::vector{draw()}, kWide);
    stump.splits[0].missing_is_true = random() % 2;

    // The cells are the codes 0 to `codes` - 1, and then NaN.
    const uint32_t codes = 1 + random() % 12;
    StepFunction function{{}, {draw()}, draw()};
    std::vector<double> cells = {0};
    for (uint32_t code = 1; code < codes; ++code) {
      function.bounds.push_back(code - 1);
      function.values.push_back(draw());
      cells.push_back(code);
    }
    if (round % 3 == 0) {
      std::ranges::replace_if(function.values, [](double value) { return std::isnan(value); }, 0);
      std::ranges::sort(function.values);
    }
    cells.push_back(NAN);
    std::vector<double> values = function.values;
    values.push_back(function.if_missing);
    const std::vector<double> expected = ScoresOf(stump, values);
    CHECK(ScoresOf(FoldOne(stump, function), cells) == expected);
    CHECK(ScoresOf(FoldOne(stump, function, codes), cells) == expected);
  }
}

TEST_CASE("a folded split takes the simplest mode that is enough") {
  const Forest stump = Stump(Mode::kLeq, {0.5}, kWide);
  const auto check = [&](const StepFunction& function, uint32_t codes, Mode mode,
                         const std::vector<double>& operands) {
    const Forest folded = FoldOne(stump, function, codes);
    CHECK(folded.splits[0].mode == mode);
    CHECK(OperandsOf(folded) == operands);
  };
  check({{7, 8}, {0, 0.25, 1}, 0}, 0, Mode::kLeq, {8});
  check({{7}, {1, 0}, 0}, 0, Mode::kGt, {7});
  check({{2, 3}, {0, 1, 0}, 0}, 9, Mode::kEq, {3});
  check({{0, 7}, {0, 1, 0}, 0}, 9, Mode::kMember, {0, 8});
  check({{2, 5}, {0, 1, 0}, 0}, 9, Mode::kRanges, {2, 5});
  check({{2, 3}, {0, 1, 0}, 0}, 0, Mode::kRanges, {2, 3});
  check({{std::nextafter(3.0, 0.0), 3}, {0, 1, 0}, 0}, 0, Mode::kEq, {3});
  check({{}, {0}, 1}, 0, Mode::kLeq, {INFINITY});
}

TEST_CASE("covers and leaf numbers follow their children, and players their columns") {
  Forest stump = Stump(Mode::kLeq, {0.5}, kWide);
  stump.covers = {{{0.75F, 0.25F, 0}}, {{0}, {0, 1}}};
  stump.leaf_numbers = {{0}, {{3, 4}}};
  std::vector<Source> sources = {{5, 5, StepFunction{{2, 3}, {0, 1, 0}, 0}, 9}};
  const Forest folded = Fold(stump, sources, Precision::kFloat32);
  CHECK(folded.splits[0].if_true == stump.splits[0].if_false);
  CHECK(folded.covers.splits[0].true_share == 0.25F);
  CHECK(folded.leaf_numbers.splits[0].if_true == 4);
  CHECK(folded.covers.player_columns.items == std::vector<uint32_t>{5});

  sources[0].column.reset();
  CHECK(Fold(stump, sources, Precision::kFloat32).covers.empty());
  CHECK_FAILS(FoldOne(stump, {{1, 1}, {0, 0, 0}, 0}), "increasing bounds");
}

TEST_CASE("a sum of lines gives each piece's line, and a constant for NaN") {
  const std::vector<PiecewiseLine> lines = {{0, 0, {0, 2}, {-1, 0, 7}, {0, 3, 0}, 100},
                                            {0, 0, {}, {0}, {0.5}, 10}};
  const Forest forest = SumOfLines(lines, {1000}, Precision::kOfInput);
  CHECK(ScoresOf(forest, {0, 2, 4, NAN}) == std::vector<double>{999, 1007, 1009, 1110});
  CHECK(ScoresOf(SumOfLines({}, {3}, Precision::kOfInput), {0}) == std::vector<double>{3});
}

TEST_CASE("a stage's scores are features for what follows it") {
  Head tenth;
  tenth.steps = {{Operation::kDivide, Precision::kFloat64, 0, 1, {10}}};
  ModelParts parts{.columns = {{{.name = "x"}}, {}}, .forests = {PassThrough(4)}};
  parts.stages = {Model::Build({.forests = {Stump(Mode::kLt, {5})}, .head = tenth})};
  CHECK_FAILS(Model::Build(parts), "the trees read 4 features, but the model has 2");

  parts.stages.push_back(Model::Build({.forests = {PassThrough(2)}}));
  const Model model = Model::Build(parts);
  const std::vector<double> cells = {3, 8};
  for (const Method method : {Method::kAutomatic, Method::kOracle}) {
    CHECK(Predict(model, RowsOf(cells), method).scores ==
          std::vector<double>{3, 0.1, 3, 0.1, 8, 0.2, 8, 0.2});
  }
  parts.stages = {parts.stages[1]};
  CHECK_FAILS(Model::Build(parts), "the trees read 2 features, but the model has 1");
}

}  // namespace
}  // namespace ortboost::trees
