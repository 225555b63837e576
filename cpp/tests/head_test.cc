#include <random>

#include "tests/small_models.h"
#include "trees/kernels/head/functions.h"

namespace ortboost::trees {
namespace {

using Numbers = std::vector<double>;
using enum Operation;

Model WithSteps(uint32_t width, std::vector<Step> steps) {
  ModelParts parts{.forests = {PassThrough(width)}};
  parts.head.steps = std::move(steps);
  return Model::Build(std::move(parts));
}

// One row through one step, which the kernel and the oracle must agree on.
Numbers Apply(Operation operation, const Numbers& row, const Numbers& numbers = {}) {
  const auto width = uint32_t(row.size());
  const Model model = WithSteps(width, {{operation, Precision::kFloat64, 0, width, numbers}});
  Numbers found = ScoresOf(model, row);
  CHECK(found == Predict(model, RowsOf(row, width), Method::kOracle).scores);
  return found;
}

TEST_CASE("the steps that need no exp give exact values") {
  CHECK(Apply(kAdd, {1, 2}, {10, 20}) == Numbers{11, 22});
  CHECK(Apply(kMultiply, {1, 2}, {3}) == Numbers{3, 6});
  CHECK(Apply(kDivide, {1, 2}, {4}) == Numbers{0.25, 0.5});
  CHECK(Apply(kClip, {-1, 0.5, 3}, {0, 1}) == Numbers{0, 0.5, 1});
  CHECK(Apply(kSignedSquare, {-3, 2}) == Numbers{-9, 4});
  CHECK(Apply(kIsPositive, {-1, 0, 2}) == Numbers{0, 0, 1});
  CHECK(Apply(kInterpolate, {-1, 1, 2, 3, 9}, {0, 2, 4, 10, 20, 0}) == Numbers{10, 15, 20, 10, 0});
  CHECK(Apply(kNormalize, {1, 3}) == Numbers{0.25, 0.75});
  CHECK(Apply(kNormalize, {0, 0}) == Numbers{0.5, 0.5});
  CHECK(Apply(kSort, {3, 1, 4, 1, 5, 9, 2}) == Numbers{1, 1, 2, 3, 4, 5, 9});
  CHECK(Apply(kRunningSum, {1, 2, 3}) == Numbers{1, 3, 6});
  CHECK(Apply(kMarkLargest, {1, 5, 5}) == Numbers{0, 1, 0});
  CHECK(Apply(kWeightedMedian, {30, 10, 20}, {1, 1, 1})[0] == 20);
  CHECK(Apply(kWeightedMedian, {30, 10, 20}, {5, 1, 1})[0] == 30);
  CHECK(Apply(kWeightedMedian, {30, 10, 20}, {1, 2, 1})[0] == 10);
}

TEST_CASE("the links are within a few units in the last place of libm's") {
  std::mt19937 random(0);
  Numbers cells(3 * 700);
  for (double& cell : cells)
    cell = std::ldexp(std::normal_distribution()(random), -int(random() % 20) + 3);
  for (const Precision precision : {Precision::kFloat32, Precision::kFloat64}) {
    const double tolerance = precision == Precision::kFloat32 ? 5e-7 : 2e-15;
    for (const Operation operation : {kExp, kLog, kSigmoid, kSoftplus, kSoftmax, kSoftmaxZero}) {
      const Model model = WithSteps(3, {{operation, precision, 1, 2}});
      const Numbers found = ScoresOf(model, cells);
      const Numbers expected = Predict(model, RowsOf(cells, 3), Method::kOracle).scores;
      const auto is_close = [=](double a, double b) {
        return std::abs(a - b) <= tolerance * std::abs(b) || (std::isnan(a) && std::isnan(b));
      };
      INFO("operation ", int(operation), ", precision ", int(precision));
      CHECK(std::ranges::equal(found, expected, is_close));
    }
  }
}

TEST_CASE("the elementary functions reach the ends of their ranges") {
  CHECK(Exp(709.5) == doctest::Approx(std::exp(709.5)).epsilon(1e-14));
  CHECK((Exp(0) == 1 && Exp(-INFINITY) == 0 && Exp(710) == INFINITY && std::isnan(Exp(NAN))));
  CHECK((Log(1) == 0 && Log(0) == -INFINITY && Log(INFINITY) == INFINITY && std::isnan(Log(-1))));
  CHECK(Log(5e-324) == doctest::Approx(std::log(5e-324)).epsilon(1e-14));
  CHECK((Softplus(1000) == 1000 && Softplus(-1000) == 0));
}

TEST_CASE("a head gives margins, several labels and scores") {
  constexpr Precision kDouble = Precision::kFloat64;
  ModelParts parts{.forests = {PassThrough(1)}};
  parts.head.steps = {{kMultiply, kDouble, 0, 1, {0.5}},
                      {kLabelAbove, kDouble, 0, 1, {0.8}, {-1, 1}},
                      TwoClassStep(kDouble, 1),
                      {kLabelLargest, kDouble, 0, 2, {}, {7, 8}}};
  parts.head.margin_steps = 1;
  const Model model = Model::Build(parts);
  const Numbers rows = {1, 1.5, 2};
  for (const Method method : {Method::kAutomatic, Method::kOracle}) {
    const Answers answers = Predict(model, RowsOf(rows), method);
    CHECK(answers.scores == Numbers{0.5, 0.5, 0.25, 0.75, 0, 1});
    CHECK(answers.labels == std::vector<int64_t>{-1, 7, -1, 8, 1, 8});
    const Answers margins = Predict(model, RowsOf(rows), method, {.wants_margins = true});
    CHECK(margins.scores == Numbers{0.5, 0.75, 1});
    CHECK(margins.labels == answers.labels);
  }
}

TEST_CASE("steps that do not fit their row are refused") {
  constexpr Precision kDouble = Precision::kFloat64;
  CHECK_FAILS(WithSteps(2, {{kExp, kDouble, 1, 2}}), "2 values from 1 on, of 2");
  CHECK_FAILS(WithSteps(3, {{kAdd, kDouble, 0, 3, {1, 2}}}), "wrong parameters");
  CHECK_FAILS(WithSteps(1, {{kCombine, kDouble, 0, 1, {0, 1}, {0, 1}}}), "wrong parameters");
  CHECK_FAILS(WithSteps(1, {{kInterpolate, kDouble, 0, 1, {1, 1, 0, 0}}}), "wrong parameters");
  CHECK_FAILS(WithSteps(1, {{Operation(200), kDouble, 0, 1}}), "upgrade ortboost");
}

}  // namespace
}  // namespace ortboost::trees
