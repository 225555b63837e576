// The columns of a model's input, and how they become the features that its forests read.
//
// Feature i comes from column i: it is the number itself, or the code of a category. The features
// of the counters follow those of the columns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ortboost::trees {

// The numbers of both enums are stored in files.
enum class ColumnKind : uint8_t {
  kNumber,
  // A category's code is its position in `texts`, or in `numbers`. An empty text that is not listed
  // is missing.
  kTextCategory,
  kNumberCategory,
  // CatBoost knows a category only by the hash of its text, where a whole number is written in
  // decimal. The code is the hash's position in `hashes`.
  kHashedCategory,
};

enum class OnUnknown : uint8_t {
  kFail,
  kMissing,   // The feature is NaN.
  kNextCode,  // The feature is the number of known categories.
};

struct InputColumn {
  std::string name;  // Empty if the trainer had none.
  ColumnKind kind = ColumnKind::kNumber;
  // A missing value is an error if this is set. Otherwise the feature is NaN.
  bool refuses_missing = false;
  OnUnknown on_unknown = OnUnknown::kMissing;
  // XGBoost and LightGBM take categories' values from a table, but their codes from a bare matrix.
  bool matrix_holds_codes = false;

  // Only the list of this column's kind is filled, and it has no entry twice.
  std::vector<std::string> texts = {};
  std::vector<double> numbers = {};
  std::vector<int32_t> hashes = {};

  size_t CountCategories() const { return texts.size() + numbers.size() + hashes.size(); }
};

// CatBoost's target statistics (CTRs) for one combination of columns. A row's key starts as 0 and
// takes in, by MixIntoKey, the hash of each category and then the result of each test as 0 or 1.
// Trees only compare a statistic with its borders, so the features are its ranks among those.
struct Counter {
  struct NumberTest {  // Passes if the number, rounded to float32, is above the border.
    uint32_t column;
    float border;
    bool missing_passes;
  };
  struct HashTest {  // Passes if the category has this hash.
    uint32_t column;
    int32_t hash;
  };

  std::vector<uint32_t> categories;  // The columns whose hashes come first.
  std::vector<NumberTest> number_tests;
  std::vector<HashTest> hash_tests;

  std::vector<uint64_t> keys;  // Strictly increasing.
  uint32_t features = 0;
  // A row of `features` ranks for each key, and then one row for all other keys.
  std::vector<uint16_t> ranks;
};

constexpr uint64_t MixIntoKey(uint64_t key, int32_t element) {
  constexpr uint64_t kMultiplier = 0x4906ba494954cb65;
  return kMultiplier * (key + kMultiplier * static_cast<uint64_t>(int64_t{element}));
}

struct Columns {
  // Empty for a model that says nothing of its input. That takes any matrix which is wide enough.
  std::vector<InputColumn> inputs;
  std::vector<Counter> counters;

  size_t CountFeatures() const;
  // Whether a bare matrix holds the features themselves, with nothing to look up or to check.
  bool MatrixHoldsFeatures() const;
};

// Throws unless every index is in range, and every rule above holds.
void Validate(const Columns& columns);

// What errors call a column: its name in quotes, or else its position.
std::string DescribeColumn(const InputColumn& column, size_t index);

}  // namespace ortboost::trees
