// The builder: arranging, narrowing and validating. And merging.
#include "tests/small_models.h"
#include "trees/model/arrange.h"
#include "trees/model/merge.h"
#include "trees/model/onnx_head.h"

namespace ortboost::trees {
namespace {

using Numbers = std::vector<double>;
using enum Precision;

Model Build(Forest forest) { return Model::Build({.forests = {std::move(forest)}}); }
std::string Name(size_t split) { return Concatenate("split ", split); }

TEST_CASE("thresholds are narrowed in the direction that changes no answer") {
  // 0.1 lies between these two float32 numbers, nearer the upper.
  const Numbers around = {std::nextafter(0.1F, 0.0F), 0.1F};
  const auto answers = [&](Mode mode, const Numbers& operands) {
    const Model model = Build(Stump(mode, operands, {kFloat32, kFloat64, kFloat64}));
    CHECK(model.forests()[0].precisions.thresholds == kFloat32);
    return ScoresOf(model, around);
  };
  CHECK(answers(Mode::kLeq, {0.1}) == Numbers{1, 2});
  CHECK(answers(Mode::kLt, {0.1}) == Numbers{1, 2});
  CHECK(answers(Mode::kGte, {0.1}) == Numbers{2, 1});
  CHECK(answers(Mode::kGt, {0.1}) == Numbers{2, 1});
  CHECK(answers(Mode::kEq, {0.1}) == Numbers{2, 2});
  CHECK(answers(Mode::kNeq, {0.1}) == Numbers{1, 1});
  CHECK(answers(Mode::kMember, {around[0], 0.1}) == Numbers{1, 2});
  CHECK(answers(Mode::kRanges, {0.1}) == Numbers{2, 1});
  CHECK(answers(Mode::kRanges, {0.1, 0.1 + 1e-12}) == Numbers{2, 2});
}

TEST_CASE("only a forest that asks for it rounds its input") {
  const Numbers just_above = {1 + 1e-12};
  CHECK(ScoresOf(Build(Stump(Mode::kLeq, {1}, {.input = kFloat32})), just_above) == Numbers{1});
  CHECK(ScoresOf(Build(Stump(Mode::kLeq, {1})), just_above) == Numbers{2});
}

TEST_CASE("ranges are open below and closed above") {
  const Model model = Build(Stump(Mode::kRanges, {1, 2, 5}));
  CHECK(ScoresOf(model, {1, 1.5, 2, 3, 5, 6, NAN}) == Numbers{2, 1, 1, 2, 2, 1, 2});
}

TEST_CASE("start values come before the trees, and offsets may replace them") {
  Forest forest = Stump(Mode::kLeq, {0}, {.sums = kFloat32});
  forest.roots = {0, 0};
  forest.start_values = {0x1p24};  // In float32, adding 1 to this changes nothing.
  CHECK(ScoresOf(Build(forest), {0}) == Numbers{0x1p24});
  const Numbers rows = {0, 1}, offsets = {10, 20};
  for (const Method method : {Method::kAutomatic, Method::kOracle}) {
    const auto with_offsets = [&](bool replace) {
      ModelParts parts{.forests = {forest}};
      parts.head.offsets_replace_start_values = replace;
      return Predict(Model::Build(parts), RowsOf(rows), method, {.offsets = offsets.data()}).scores;
    };
    CHECK(with_offsets(true) == Numbers{12, 24});
    CHECK(with_offsets(false) == Numbers{0x1p24 + 10, 0x1p24 + 24});
  }
}

TEST_CASE("several forests give their totals side by side, each in its own precision") {
  const Model model = Model::Build(
      {.forests = {Stump(Mode::kLeq, {1}, {.input = kFloat32}), Stump(Mode::kLeq, {1})}});
  CHECK(ScoresOf(model, {0, 1 + 1e-12, 3}) == Numbers{1, 1, 1, 2, 2, 2});
  CHECK_FALSE(model.HasGpuKernel());
}

TEST_CASE("parts that break a rule are refused") {
  CHECK_FAILS(Build(Stump(Mode::kLeq, {0.1})), "declared float32");
  CHECK_FAILS(Build(Stump(Mode::kRanges, {2, 1})), "not increasing");
  Forest forest = Stump(Mode::kLeq, {0});
  SUBCASE("a float64 weight") {
    forest.leaves.items[0].weight = 0.1;
    CHECK_FAILS(Build(forest), "a weight is not float32");
  }
  SUBCASE("a feature beyond the columns") {
    forest.splits[0].feature = 1;
    CHECK_FAILS(Model::Build({.columns = {{InputColumn()}, {}}, .forests = {forest}}),
                "read 2 features");
  }
  SUBCASE("covers for other splits") {
    forest.covers.player_columns.Close();
    CHECK_FAILS(Build(forest), "covers do not fit");
  }
}

// x == 5 or x == 3 gives 1, and anything else 2. The root comes first, as in a file.
Forest Chain() {
  Forest forest;
  const NodeRef one = AddLeaf(forest, 1), two = AddLeaf(forest, 2);
  forest.roots = {0};
  forest.splits = {{{5}, 0, one, 1, Mode::kEq, false},
                   {{3}, 0, one, two, Mode::kEq, false},
                   {{0}, 0, 99, 99, Mode::kLeq, false}};  // No root reaches this.
  return forest;
}

TEST_CASE("arranging folds chains, and drops what no root reaches") {
  Forest forest = Chain();
  CHECK(Arrange(forest, Name) == 2);
  REQUIRE(forest.splits.size() == 1);
  CHECK(std::ranges::equal(forest.SetOf(forest.splits[0]), Numbers{3, 5}));
  CHECK(ScoresOf(Build(forest), {3, 4, 5}) == Numbers{1, 2, 1});
}

TEST_CASE("leaf numbers move with their splits, and keep a chain whole") {
  Forest forest = Chain();
  forest.leaf_numbers = {{0}, {{7, 0}, {8, 9}, {0, 0}}};
  Arrange(forest, Name);
  REQUIRE(forest.leaf_numbers.splits.size() == 2);
  CHECK(forest.leaf_numbers.splits[forest.roots[0]].if_true == 7);
  CHECK(forest.leaf_numbers.splits[0].if_false == 9);
}

TEST_CASE("arranging refuses a cycle, and a reference to nothing") {
  Forest forest = Chain();
  forest.splits[1].mode = Mode::kLeq;
  SUBCASE("a cycle") {
    forest.splits[1].if_false = 0;
    CHECK_FAILS(Arrange(forest, Name), "split 0 is its own descendant");
  }
  SUBCASE("no such split") {
    forest.roots = {2};
    CHECK_FAILS(Arrange(forest, Name), "does not exist");
  }
}

TEST_CASE("merged trees are summed, averaged or set side by side") {
  const Model stump = BuildModel(Stump(Mode::kLeq, {0}), {});
  const std::vector<float> first = {10, 20}, second = {1, 3};
  const std::vector<int64_t> reads_column_1 = {1};
  const std::vector<Member> members = {{stump, first, 1, {}}, {stump, second, 1, reads_column_1}};
  const Numbers rows = {0, 1, 1, 0};
  CHECK(ScoresOf(Merge(members, Join::kSum), rows) == Numbers{13, 21});
  CHECK(ScoresOf(Merge(members, Join::kAverage), rows) == Numbers{6.5, 10.5});
  CHECK(ScoresOf(Merge(members, Join::kConcatenate), rows) == Numbers{10, 3, 20, 1});
  CHECK(ScoresOf(LeafByLeaf(BuildModel(Stump(Mode::kGt, {7}), {})), {0, 1}) == Numbers{1, 2});
}

}  // namespace
}  // namespace ortboost::trees
