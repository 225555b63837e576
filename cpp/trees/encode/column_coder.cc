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

template <class Word>
uint64_t WordAt(std::string_view text, size_t place) {
  Word word = 0;
  std::memcpy(&word, &text[place], sizeof word);
  return word;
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
      text_ends_(column.texts.begin(), column.texts.end()),
      index_(categories_, [this](size_t position) { return HashOfCategory(position); }) {}

inline ColumnCoder::TextEnds::TextEnds(std::string_view text) : size(text.size()) {
  const auto read_ends = [&]<class Word>(Word) {
    first = WordAt<Word>(text, 0);
    last = WordAt<Word>(text, size - sizeof(Word));
  };
  if (size >= 8) {
    read_ends(uint64_t{});
  } else if (size >= 4) {
    read_ends(uint32_t{});
  } else if (size >= 2) {
    read_ends(uint16_t{});
  } else if (size == 1) {
    read_ends(uint8_t{});
  }
}

inline uint64_t ColumnCoder::TextEnds::HashOf(std::string_view text) const {
  if (size > kWhole) return CityHash64(text);
  return std::rotl(first * 0x9DDFEA08EB382D69, 29) + last * 0xC3A5C85C97CB3127 + size;
}

uint64_t ColumnCoder::HashOfCategory(size_t position) const {
  if (column_.kind == ColumnKind::kNumberCategory) return BitsOf(column_.numbers[position]);
  if (column_.kind == ColumnKind::kHashedCategory) return uint32_t(column_.hashes[position]);
  return text_ends_[position].HashOf(column_.texts[position]);
}

float ColumnCoder::CodeAt(uint32_t position) const {
  return position < categories_ ? float(position) : unknown_code_;
}

[[gnu::always_inline]] inline float ColumnCoder::CodeOfText(std::string_view text) const {
  const TextEnds ends(text);
  const uint32_t position = index_.Find(ends.HashOf(text), [&](uint32_t candidate) {
    return text_ends_[candidate] == ends &&
           (ends.size <= TextEnds::kWhole || column_.texts[candidate] == text);
  });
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
