#pragma once

#include <string_view>

#include "trees/encode/hash_index.h"
#include "trees/encode/table.h"
#include "trees/model/columns.h"

namespace ortboost::trees {

// Turns the cells of one column into its feature.
class ColumnCoder {
 public:
  // The code of a category that the column does not accept. It becomes an error only once a row
  // holds it, since a dictionary may have entries that no row uses.
  static constexpr float kRefused = -1;

  // Keeps a reference to `column`.
  explicit ColumnCoder(const InputColumn& column);

  // Writes the features of `count` rows from `first` on, and their hashes if the column is hashed.
  // The cells must be of a type that the column takes, and must not index a dictionary.
  template <class Real>
  void Code(const ColumnView& cells, size_t first, size_t count, Real* features,
            int32_t* hashes) const;

 private:
  // A text's size, and its first and last bytes. Up to kWhole bytes, the two words overlap or meet,
  // so equal ends mean equal texts. Most categories are that short, and need no call of memcmp.
  struct TextEnds {
    static constexpr size_t kWhole = 16;

    explicit TextEnds(std::string_view text);
    uint64_t HashOf(std::string_view text) const;
    bool operator==(const TextEnds&) const = default;

    size_t size;
    uint64_t first = 0, last = 0;
  };

  uint64_t HashOfCategory(size_t position) const;
  float CodeAt(uint32_t position) const;
  float CodeOfText(std::string_view text) const;
  float CodeOfNumber(double number) const;

  struct Hashed {
    float code;
    int32_t hash = 0;
  };
  Hashed HashText(std::string_view text) const;
  Hashed HashCell(const ColumnView& cells, size_t row) const;

  const InputColumn& column_;
  uint32_t categories_;
  float unknown_code_;
  std::vector<TextEnds> text_ends_;
  HashIndex index_;
};

}  // namespace ortboost::trees
