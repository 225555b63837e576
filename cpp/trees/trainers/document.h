// A JSON or UBJSON document. Models are mostly long lists of numbers, so each of those is kept as
// one plain array.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trees/model/precision.h"

namespace ortboost::trees {

inline constexpr size_t kMaxNesting = 256;

class Document {
 public:
  class Value;
  class Builder;

  // Both throw for a document that is cut, malformed or nested too deeply. JSON may hold NaN and
  // Infinity, and its fractions are rounded to `precision`.
  static Document FromJson(std::string_view text, Precision precision = Precision::kFloat64);
  static Document FromUbjson(std::string_view bytes);

  Value root() const&;
  Value root() const&& = delete;  // A value refers to its document.

 private:
  enum class Kind : uint8_t { kNull, kNumber, kText, kNumbers, kList, kObject };
  struct Slice {
    uint32_t first, size;
  };
  // The items of a list or an object follow it in `nodes_`.
  struct Node {
    Kind kind;
    uint32_t end;  // The index after its last descendant.
    Slice key;     // In `texts_`.
    union {
      double number;
      Slice content;  // In `texts_` or in `numbers_`.
    };
  };

  std::vector<Node> nodes_;
  std::vector<double> numbers_;
  std::string texts_;
};

// Asking for what a value does not hold throws an error that names its key. Booleans are the
// numbers 0 and 1, and null passes for an empty list or object.
class Document::Value {
 public:
  Value(const Document& document, uint32_t index) : document_(&document), index_(index) {}

  std::string_view key() const { return TextAt(node().key); }
  bool IsNumber() const { return node().kind == Kind::kNumber; }
  bool IsText() const { return node().kind == Kind::kText; }
  bool IsNumbers() const { return node().kind == Kind::kNumbers; }

  double Number() const;
  std::string_view Text() const;
  std::span<const double> Numbers() const;
  // Those of an object, or of a list that holds more than numbers.
  std::vector<Value> Items() const;

  std::optional<Value> Find(std::string_view key) const;
  Value operator[](std::string_view key) const;
  // These give nothing if the object lacks the key.
  std::string_view TextOf(std::string_view key) const;
  std::span<const double> NumbersOf(std::string_view key) const;
  std::vector<Value> ItemsOf(std::string_view key) const;

 private:
  const Node& node() const { return document_->nodes_[index_]; }
  std::string_view TextAt(Slice slice) const {
    return {document_->texts_.data() + slice.first, slice.size};
  }
  bool IsEmpty() const;
  void RequireKind(bool holds, const char* kind) const;

  const Document* document_;
  uint32_t index_;
};

inline Document::Value Document::root() const& { return {*this, 0}; }

using Value = Document::Value;

}  // namespace ortboost::trees
