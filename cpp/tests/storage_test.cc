#include <cstring>

#include "tests/random_forest.h"
#include "tests/small_models.h"
#include "trees/storage/codec.h"

namespace ortboost::trees {
namespace {

using Bytes = std::vector<uint8_t>;
constexpr size_t kFormatOffset = 8;

ModelParts WithEverySection() {
  ModelParts parts;
  parts.columns.inputs = {
      {.name = "age", .refuses_missing = true},
      {.name = "city", .kind = ColumnKind::kTextCategory, .texts = {"Ely", "", "Łódź"}},
      {.name = "",
       .kind = ColumnKind::kNumberCategory,
       .matrix_holds_codes = true,
       .numbers = {0.1, 3}},
      {.name = "id",
       .kind = ColumnKind::kHashedCategory,
       .refuses_missing = true,
       .on_unknown = OnUnknown::kNextCode,
       .hashes = {-5}}};
  parts.columns.counters = {{{3}, {{0, 0.5F, true}}, {{3, -5}}, {1, UINT64_MAX}, 1, {1, 2, 300}}};
  Forest explained = Stump(Mode::kRanges, {0.1, 2},
                           {.thresholds = Precision::kFloat64, .sums = Precision::kFloat32});
  explained.start_values = {0.5};
  explained.covers = {{{0.25F, 0.75F, 0}}, {{0}, {0, 1}}};
  explained.leaf_numbers = {{0}, {{3, 4}}};
  Head doubles;
  doubles.steps = {{Operation::kMultiply, Precision::kFloat64, 0, 1, {2}}};
  parts.stages = {Model::Build({.forests = {explained}, .head = doubles})};
  parts.forests = {explained, PassThrough(6, -1)};
  parts.head.steps = {{Operation::kAdd, Precision::kFloat64, 1, 2, {0.1}},
                      {Operation::kLabelLargest, Precision::kOfOutput, 0, 2, {}, {1, 0}}};
  parts.head.margin_steps = 1;
  parts.head.label_type = LabelType::kText;
  parts.head.class_names = {"no", "yes"};
  parts.notes = {{"trainer", "none"}};
  return parts;
}

void AppendSection(Bytes& bytes, std::string_view tag) {
  bytes.insert(bytes.end(), tag.begin(), tag.end());
  bytes.insert(bytes.end(), {1, 0, 0, 0, 0, 0, 0, 0, /*checksum*/ 0, 0, 0, 0, /*content*/ 42});
  Seal(bytes);
}

TEST_CASE("format 1 is written wherever it is enough") {
  const auto format_of = [](const Forest& forest, const OnnxHead& head) {
    const Bytes stored = Encode(BuildModel(forest, head));
    CHECK(Encode(Decode(stored)) == stored);
    return stored[kFormatOffset];
  };
  const Forest stump = Stump(Mode::kMember, {1, 2});
  for (const ScoreForm form : {ScoreForm::kProbability, ScoreForm::kMargin}) {
    CHECK(format_of(stump, {true, {NAN}, form, {-4, 9}, Transform::kLogistic}) == 1);
  }
  CHECK(format_of(stump, {false, {}, ScoreForm::kPerClass, {3}, Transform::kProbit}) == 1);
  CHECK(format_of(Stump(Mode::kLt, {0.1}, {.thresholds = Precision::kFloat64}), {}) == 1);
  CHECK(format_of(stump, {.base_values = {0.1}}) == 2);
  CHECK(format_of(Stump(Mode::kRanges, {1}), {}) == 2);
  CHECK(format_of(Stump(Mode::kLt, {1}, {.sums = Precision::kFloat64}), {}) == 2);
}

TEST_CASE("format 2 keeps every part") {
  const ModelParts parts = WithEverySection();
  const Bytes stored = Encode(Model::Build(parts));
  const Model model = Decode(stored);
  CHECK(Encode(model) == stored);
  CHECK(model.head() == parts.head);
  CHECK(model.stages().at(0).head() == parts.stages[0].head());
  CHECK(model.parts().notes == parts.notes);
  CHECK(model.columns().inputs[1].texts == parts.columns.inputs[1].texts);
  CHECK(model.columns().inputs[2].numbers == parts.columns.inputs[2].numbers);
  CHECK(model.columns().counters[0].keys == parts.columns.counters[0].keys);
  CHECK(model.columns().counters[0].hash_tests[0].hash == -5);
  CHECK(model.forests()[0].covers.splits[0].false_share == 0.75F);
  CHECK(model.forests()[0].leaf_numbers.splits[0].if_false == 4);
  const std::vector<double> row = {1, NAN, 2, 7};
  CHECK(ScoresOf(model, row) == ScoresOf(Model::Build(parts), row));

  const Model lean = Decode(stored, Sections::kForPrediction);
  CHECK((lean.forests()[0].covers.empty() && lean.parts().notes.empty()));
  CHECK(ScoresOf(lean, row) == ScoresOf(model, row));
}

TEST_CASE("an unknown section is skipped only if its tag allows that") {
  const Bytes stored = Encode(Model::Build(WithEverySection()));
  Bytes extended = stored;
  AppendSection(extended, "newy");
  CHECK(Encode(Decode(extended)) == stored);
  AppendSection(extended, "NEWY");
  CHECK_FAILS(Decode(extended), "'NEWY', which this release does not know: upgrade ortboost");
}

TEST_CASE("any damage to either format is refused") {
  const Model onnx =
      ForestMaker({.trees = 2, .outputs = 2, .votes = 2, .all_modes = false}, 0).model();
  for (const Bytes& stored : {Encode(onnx), Encode(Model::Build(WithEverySection()))}) {
    for (size_t i = 0; i < stored.size(); ++i) {
      Bytes damaged = stored;
      damaged[i] ^= 0x20;  // In a tag, this changes the case.
      CHECK_THROWS_AS(Decode(damaged), Error);
      CHECK_THROWS_AS(Decode(std::span(stored).first(i)), Error);
    }
  }
  const Bytes stored = Encode(onnx);
  for (size_t i = 0; i < stored.size(); ++i) {
    Bytes cut(stored.begin(), stored.begin() + ptrdiff_t(i));
    Seal(cut);
    CHECK_THROWS_AS(Decode(cut), Error);
  }
}

}  // namespace
}  // namespace ortboost::trees
