#include <array>
#include <cstring>

#include "tests/small_models.h"
#include "trees/encode/encoder.h"
#include "trees/model/category_hash.h"

namespace ortboost::trees {
namespace {

using Numbers = std::vector<double>;
using Texts = std::vector<std::string_view>;
constexpr double kMissing = -9;

// The features that the columns give, row after row.
Numbers Features(const Columns& columns, const std::vector<ColumnView>& cells, size_t rows) {
  const Model model =
      Model::Build({columns, {PassThrough(uint32_t(columns.CountFeatures()), kMissing)}});
  return Predict(model, Table{cells, rows}).scores;
}

Numbers Features(const InputColumn& column, const ColumnView& cells, size_t rows) {
  return Features(Columns{{column}, {}}, std::vector{cells}, rows);
}

ColumnView ViewOf(const Texts& texts) { return {CellType::kTextStringView, texts.data()}; }

InputColumn Cities(OnUnknown on_unknown) {
  return {.name = "city",
          .kind = ColumnKind::kTextCategory,
          .on_unknown = on_unknown,
          .texts = {"Oslo", "Stratford-upon-Avon"}};
}

TEST_CASE("a category's hash is CatBoost's, for every range of lengths") {
  const auto hash = [](std::string_view text) { return uint32_t(HashCategory(text)); };
  CHECK(hash("A") == 0x501639e9);
  CHECK(hash("Oslo") == 0xfdf1511a);
  CHECK(hash("Montevideo") == 0x7db57efb);
  CHECK(hash("Stratford-upon-Avon") == 0x45138f5a);
  CHECK(hash(std::string(40, 'x')) == 0xc0ee3c93);
  CHECK(hash(std::string(70, 'x')) == 0xf7850249);
}

TEST_CASE("numbers are read with their offset, stride and validity") {
  const std::array<int16_t, 6> shorts = {9, -1, 9, 2, 9, 3};
  const uint8_t third_is_null = 0b011111, bits = 0b0101;
  CHECK(Features({}, {CellType::kInt16, shorts.data(), 2, 1, &third_is_null}, 3) ==
        Numbers{-1, 2, kMissing});
  CHECK(Features({}, {CellType::kBit, &bits, 1, 1}, 3) == Numbers{0, 1, 0});
  CHECK(Features({}, {CellType::kMissing}, 2) == Numbers{kMissing, kMissing});
}

TEST_CASE("every layout of text gives the same codes") {
  const Numbers expected = {1, 0, kMissing, 2};
  const InputColumn column = Cities(OnUnknown::kNextCode);
  const Texts texts = {"Stratford-upon-Avon", "Oslo", "", "Ely"};
  CHECK(Features(column, ViewOf(texts), 4) == expected);

  const char* joined = "Stratford-upon-AvonOsloEly";
  const std::array<int32_t, 5> narrow = {0, 19, 23, 23, 26};
  const std::array<int64_t, 5> wide = {0, 19, 23, 23, 26};
  CHECK(Features(column, {CellType::kText32, narrow.data(), 1, 0, nullptr, &joined}, 4) ==
        expected);
  CHECK(Features(column, {CellType::kText64, wide.data(), 1, 0, nullptr, &joined}, 4) == expected);

  std::array<std::array<uint32_t, 4>, 4> views = {{{19}, {4}, {0}, {3}}};
  std::memcpy(&views[1][1], "Oslo", 4);
  std::memcpy(&views[3][1], "Ely", 4);
  CHECK(Features(column, {CellType::kTextArrowView, views.data(), 1, 0, nullptr, &joined}, 4) ==
        expected);
}

TEST_CASE("a dictionary gives the same codes, whether or not it is longer than the table") {
  const Texts entries = {"Ely", "Stratford-upon-Avon", "Oslo"};
  const ColumnView dictionary = ViewOf(entries);
  const std::array<int8_t, 5> indices = {2, -1, 1, 2, 0};
  const ColumnView cells{.type = CellType::kInt8,
                         .data = indices.data(),
                         .dictionary = &dictionary,
                         .dictionary_rows = 3};
  // No row of these holds Ely, so it is no error.
  CHECK(Features(Cities(OnUnknown::kFail), cells, 2) == Numbers{0, kMissing});
  CHECK(Features(Cities(OnUnknown::kFail), cells, 4) == Numbers{0, kMissing, 1, 0});
  CHECK_FAILS(Features(Cities(OnUnknown::kFail), cells, 5), "row 5 of column 'city' holds 'Ely'");
}

TEST_CASE("a table holds categories' values, and a bare matrix may hold their codes") {
  const Numbers cells = {205, -0.0, 1};
  InputColumn column{.name = "", .kind = ColumnKind::kNumberCategory, .numbers = {205, 0}};
  const auto from_matrix = [&] {
    return ScoresOf(Model::Build({{{column}, {}}, {PassThrough(1, kMissing)}}), cells);
  };
  CHECK(from_matrix() == Numbers{0, 1, kMissing});
  column.matrix_holds_codes = true;
  CHECK(from_matrix() == cells);
  CHECK(Features(column, {CellType::kFloat64, cells.data()}, 3) == Numbers{0, 1, kMissing});
}

TEST_CASE("cells that a model does not take are named") {
  const Texts texts = {"Oslo"};
  const Numbers numbers = {NAN, 1.5};
  const ColumnView as_numbers{CellType::kFloat64, numbers.data()};
  CHECK_FAILS(Features({.name = "age"}, ViewOf(texts), 1), "column 'age' holds text");
  CHECK_FAILS(Features({.name = "", .refuses_missing = true}, as_numbers, 2),
              "row 1 of column 0 is missing");
  CHECK_FAILS(Features(Cities(OnUnknown::kMissing), as_numbers, 2),
              "row 2 of column 'city' holds the number 1.5, but the model's categories are text");
}

TEST_CASE("a counter looks up the key of its hashes and tests") {
  const int32_t seven = HashCategory("7");
  const InputColumn hashed{.name = "id",
                           .kind = ColumnKind::kHashedCategory,
                           .refuses_missing = true,
                           .on_unknown = OnUnknown::kNextCode,
                           .hashes = {seven}};
  const uint64_t key = MixIntoKey(MixIntoKey(MixIntoKey(0, seven), 1), 1);
  const Counter counter{{0}, {{1, 0.5F, true}}, {{0, seven}}, {key}, 2, {10, 11, 20, 21}};
  const Columns columns{{hashed, {}}, {counter}};
  const Numbers numbers = {1, NAN, 0, 1};
  const Numbers expected = {0, 1, 10, 11, 0, kMissing, 10, 11, 0, 0, 20, 21, 1, 1, 20, 21};

  const Texts texts = {"7", "7", "7", "8"};
  const Numbers whole = {7, 7, 7, 8}, fraction = {7.5};
  const ColumnView second{CellType::kFloat64, numbers.data()};
  CHECK(Features(columns, {ViewOf(texts), second}, 4) == expected);
  CHECK(Features(columns, {{CellType::kFloat64, whole.data()}, second}, 4) == expected);
  CHECK_FAILS(Features(columns, {{CellType::kFloat64, fraction.data()}, second}, 1),
              "text or a whole number");
}

TEST_CASE("a counter of two columns finds its keys, whether or not it can be tabulated") {
  const InputColumn hashed{.name = "",
                           .kind = ColumnKind::kHashedCategory,
                           .refuses_missing = true,
                           .on_unknown = OnUnknown::kNextCode};
  const auto of_one = [](uint32_t column, std::string_view text) {
    return Counter{{column}, {}, {}, {MixIntoKey(0, HashCategory(text))}, 1, {0, 0}};
  };
  const uint64_t key = MixIntoKey(MixIntoKey(0, HashCategory("a")), HashCategory("b"));
  const Texts first = {"a", "a", "b", "c"}, second = {"b", "c", "a", "b"};
  // Only the counters of single columns tell the hashes that a table needs.
  for (const std::string_view known : {"b", "c"}) {
    const Columns columns{{hashed, hashed},
                          {of_one(0, "a"), of_one(1, known), {{0, 1}, {}, {}, {key}, 1, {7, 9}}}};
    CHECK(Features(columns, {ViewOf(first), ViewOf(second)}, 4) ==
          Numbers{0, 0, 0, 0, 7, 0, 0, 0, 0, 9, 0, 0, 0, 0, 9, 0, 0, 0, 0, 9});
  }
}

TEST_CASE("a table's rows keep their places across blocks") {
  Numbers cells(5000);
  for (size_t i = 0; i < cells.size(); ++i) cells[i] = double(i);
  CHECK(Features({}, {CellType::kFloat64, cells.data()}, cells.size()) == cells);
}

}  // namespace
}  // namespace ortboost::trees
