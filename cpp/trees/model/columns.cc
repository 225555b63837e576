#include "trees/model/columns.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <string_view>

#include "core/error.h"
#include "trees/model/forest.h"

namespace ortboost::trees {
namespace {

// Codes are features, which may be float32.
constexpr size_t kMaxCategories = (size_t{1} << 24) - 1;

template <class Entry, class List>
bool HasTwins(const List& list) {
  std::vector<Entry> sorted(list.begin(), list.end());
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) != sorted.end();
}

void ValidateColumn(const Columns& columns, size_t index) {
  using enum ColumnKind;
  const InputColumn& column = columns.inputs[index];
  const auto require = [&](bool holds, const char* fault) {
    if (!holds) Fail(DescribeColumn(column, index), fault);
  };
  require(column.kind <= kHashedCategory && column.on_unknown <= OnUnknown::kNextCode,
          " is of an unknown kind: upgrade ortboost");
  require((column.texts.empty() || column.kind == kTextCategory) &&
              (column.numbers.empty() || column.kind == kNumberCategory) &&
              (column.hashes.empty() || column.kind == kHashedCategory),
          " lists categories of another kind than its own");
  require(column.CountCategories() <= kMaxCategories, " has over 16,777,215 categories");
  require(std::ranges::none_of(column.numbers, [](double number) { return std::isnan(number); }),
          " has NaN for a category");
  require(!HasTwins<std::string_view>(column.texts) && !HasTwins<double>(column.numbers) &&
              !HasTwins<int32_t>(column.hashes),
          " lists a category twice");
  require(
      column.kind == kNumber || !column.refuses_missing || column.on_unknown != OnUnknown::kMissing,
      " refuses missing values, so it cannot treat unknown categories as missing");
  require(column.kind != kHashedCategory || (column.refuses_missing && !column.matrix_holds_codes),
          " is hashed, so it can take neither missing values nor codes");
}

void ValidateCounter(const Columns& columns, const Counter& counter) {
  const auto require_kind = [&](uint32_t column, ColumnKind kind) {
    Require(column < columns.inputs.size() && columns.inputs[column].kind == kind,
            "a counter reads column ", column, ", which does not exist or is of another kind");
  };
  for (const uint32_t column : counter.categories) {
    require_kind(column, ColumnKind::kHashedCategory);
  }
  for (const auto& test : counter.number_tests) require_kind(test.column, ColumnKind::kNumber);
  for (const auto& test : counter.hash_tests) {
    require_kind(test.column, ColumnKind::kHashedCategory);
  }
  Require(std::ranges::adjacent_find(counter.keys, std::greater_equal()) == counter.keys.end(),
          "a counter's keys are not increasing");
  Require(counter.features >= 1 && counter.keys.size() <= kMaxNodes &&
              counter.ranks.size() == (counter.keys.size() + 1) * counter.features,
          "a counter's ranks do not fit its ", counter.keys.size(), " keys");
}

}  // namespace

size_t Columns::CountFeatures() const {
  size_t features = inputs.size();
  for (const Counter& counter : counters) features += counter.features;
  return features;
}

bool Columns::MatrixHoldsFeatures() const {
  return counters.empty() && std::ranges::all_of(inputs, [](const InputColumn& column) {
           return !column.refuses_missing &&
                  (column.kind == ColumnKind::kNumber || column.matrix_holds_codes);
         });
}

void Validate(const Columns& columns) {
  Require(columns.CountFeatures() <= kMaxFeatures, "the model has ", columns.CountFeatures(),
          " features, but the limit is ", kMaxFeatures);
  Require(!columns.inputs.empty() || columns.counters.empty(), "counters need columns");
  for (size_t i = 0; i < columns.inputs.size(); ++i) ValidateColumn(columns, i);
  for (const Counter& counter : columns.counters) ValidateCounter(columns, counter);
}

std::string DescribeColumn(const InputColumn& column, size_t index) {
  if (column.name.empty()) return Concatenate("column ", index);
  return Concatenate("column '", Printable(column.name), "'");
}

}  // namespace ortboost::trees
