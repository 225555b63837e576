#include "trees/encode/column_coder.h"

#include <array>
#include <charconv>
#include <cmath>

#include "trees/encode/cells.h"
#include "trees/model/category_hash.h"

namespace ortboost::trees {
namespace {

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

// Adding 0 makes -0 into +0, which is the same category.
uint64_t BitsOf(double number) { return std::bit_cast<uint64_t>(number + 0); }

uint64_t HashOfCategory(const InputColumn& column, size_t position) {
  if (column.kind == ColumnKind::kTextCategory) return CityHash64(column.texts[position]);
  if (column.kind == ColumnKind::kNumberCategory) return BitsOf(column.numbers[position]);
  return uint32_t(column.hashes[position]);
}

float UnknownCode(const InputColumn& column) {
  if (column.on_unknown == OnUnknown::kNextCode) return float(column.CountCategories());
  return column.on_unknown == OnUnknown::kFail ? ColumnCoder::kRefused : kMissing;
}

template <class Number>
Number NumberAt(const ColumnView& cells, size_t row) {
  Number number;
  ReadNumbers(cells, row, 1, &number);
  return number;
}

}  // namespace

ColumnCoder::ColumnCoder(const InputColumn& column)
    : column_(column),
      categories_(column.CountCategories()),
      unknown_code_(UnknownCode(column)),
      index_(categories_, [&](size_t position) { return HashOfCategory(column, position); }) {}

float ColumnCoder::CodeAt(uint32_t position) const {
  return position < categories_ ? float(position) : unknown_code_;
}

float ColumnCoder::CodeOfText(std::string_view text) const {
  const uint32_t position = index_.Find(
      CityHash64(text), [&](uint32_t candidate) { return column_.texts[candidate] == text; });
  return position == categories_ && text.empty() ? kMissing : CodeAt(position);
}

float ColumnCoder::CodeOfNumber(double number) const {
  return std::isnan(number) ? kMissing : CodeAt(index_.Find(BitsOf(number)));
}

ColumnCoder::Hashed ColumnCoder::HashText(std::string_view text) const {
  const int32_t hash = HashCategory(text);
  return {CodeAt(index_.Find(uint32_t(hash))), hash};
}

ColumnCoder::Hashed ColumnCoder::HashCell(const ColumnView& cells, size_t row) const {
  if (IsText(cells.type)) {
    const std::optional<std::string_view> text = TextAt(cells, row);
    return text ? HashText(*text) : Hashed{kMissing};
  }
  const auto hash_decimal = [this](auto integer) {
    std::array<char, 24> digits;
    const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), integer).ptr;
    return HashText({digits.data(), size_t(end - digits.data())});
  };
  const auto number = NumberAt<double>(cells, row);
  if (std::isnan(number)) return {kMissing};
  // Identifiers of 64 bits do not survive a float64.
  if (cells.type == CellType::kInt64) return hash_decimal(NumberAt<int64_t>(cells, row));
  if (cells.type == CellType::kUint64) return hash_decimal(NumberAt<uint64_t>(cells, row));
  const bool is_whole = std::abs(number) <= 0x1p53 && number == std::trunc(number);
  return is_whole ? hash_decimal(int64_t(number)) : Hashed{kRefused};
}

template <class Real>
void ColumnCoder::Code(const ColumnView& cells, size_t first, size_t count, Real* features,
                       int32_t* hashes) const {
  if (column_.kind == ColumnKind::kNumber) return ReadNumbers(cells, first, count, features);
  if (column_.kind == ColumnKind::kHashedCategory) {
    for (size_t i = 0; i < count; ++i) {
      const Hashed hashed = HashCell(cells, first + i);
      features[i] = hashed.code;
      hashes[i] = hashed.hash;
    }
  } else if (IsText(cells.type)) {
    for (size_t i = 0; i < count; ++i) {
      const std::optional<std::string_view> text = TextAt(cells, first + i);
      features[i] = text ? CodeOfText(*text) : kMissing;
    }
  } else {
    // A column of text comes as NaN where pandas finds nothing in it. Any other number is refused.
    const bool takes_numbers = column_.kind == ColumnKind::kNumberCategory;
    std::array<double, 64> numbers;
    for (size_t done = 0; done < count; done += numbers.size()) {
      const size_t part = std::min(numbers.size(), count - done);
      ReadNumbers(cells, first + done, part, numbers.data());
      for (size_t i = 0; i < part; ++i) {
        const bool is_refused = !takes_numbers && !std::isnan(numbers[i]);
        features[done + i] = is_refused ? kRefused : CodeOfNumber(numbers[i]);
      }
    }
  }
}

template void ColumnCoder::Code(const ColumnView&, size_t, size_t, float*, int32_t*) const;
template void ColumnCoder::Code(const ColumnView&, size_t, size_t, double*, int32_t*) const;

}  // namespace ortboost::trees
