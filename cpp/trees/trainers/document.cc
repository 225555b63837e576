#include "trees/trainers/document.h"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/error.h"
#include "trees/trainers/options.h"
#include "trees/trainers/text.h"

namespace ortboost::trees {

// Takes the events of either parser.
class Document::Builder {
 public:
  // Models have about one number for every four bytes of UBJSON, and fewer in JSON.
  explicit Builder(size_t bytes) { document_.numbers_.reserve(bytes / 4); }

  void Key(std::string_view key) { key_ = Store(key); }
  void Null() { Add(Kind::kNull); }
  void Text(std::string_view text) { Add(Kind::kText).content = Store(text); }

  void Number(double number) {
    if (in_numbers_) {
      document_.numbers_.push_back(number);
    } else {
      Add(Kind::kNumber).number = number;
    }
  }

  // A list counts as one of numbers until it gets anything else.
  void OpenList() {
    Node& list = Open(Kind::kNumbers);  // In [1, [2]], this takes the 1 out of `numbers_`.
    list.content = {uint32_t(document_.numbers_.size()), 0};
    in_numbers_ = true;
  }
  void OpenObject() { Open(Kind::kObject); }

  void Close() {
    Node& node = document_.nodes_[open_.back()];
    open_.pop_back();
    node.end = uint32_t(document_.nodes_.size());
    if (in_numbers_) node.content.size = uint32_t(document_.numbers_.size() - node.content.first);
    in_numbers_ = false;
  }

  Document Finish() { return std::move(document_); }

 private:
  Slice Store(std::string_view text) {
    const Slice slice{uint32_t(document_.texts_.size()), uint32_t(text.size())};
    document_.texts_ += text;
    return slice;
  }

  Node& Add(Kind kind) {
    if (in_numbers_) TurnNumbersIntoNodes();
    std::vector<Node>& nodes = document_.nodes_;
    nodes.push_back({kind, uint32_t(nodes.size() + 1), std::exchange(key_, {}), {}});
    return nodes.back();
  }

  Node& Open(Kind kind) {
    if (open_.size() == kMaxNesting) Refuse("it is nested over ", kMaxNesting, " levels deep");
    Node& node = Add(kind);
    open_.push_back(node.end - 1);
    return node;
  }

  void TurnNumbersIntoNodes() {
    in_numbers_ = false;
    Node& list = document_.nodes_.back();
    list.kind = Kind::kList;
    const size_t first = list.content.first;
    for (const double number : std::span(document_.numbers_).subspan(first)) Number(number);
    document_.numbers_.resize(first);
  }

  Document document_;
  std::vector<uint32_t> open_;  // The lists and objects that have not ended.
  Slice key_{};
  bool in_numbers_ = false;
};

namespace {

// RapidJSON hands over each number as text.
struct JsonEvents : rapidjson::BaseReaderHandler<> {
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how RapidJSON takes them.
  bool Null() { return builder.Null(), true; }
  bool Bool(bool value) { return builder.Number(value), true; }
  bool String(const char* text, size_t size, bool) { return builder.Text({text, size}), true; }
  bool Key(const char* text, size_t size, bool) { return builder.Key({text, size}), true; }
  bool StartObject() { return builder.OpenObject(), true; }
  bool EndObject(size_t) { return builder.Close(), true; }
  bool StartArray() { return builder.OpenList(), true; }
  bool EndArray(size_t) { return builder.Close(), true; }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  bool RawNumber(const char* digits, size_t size, bool) {
    const std::string_view text(digits, size);
    const auto is_digit_or_sign = [](char letter) { return letter <= '9' && letter != '.'; };
    const bool is_whole = std::ranges::all_of(text, is_digit_or_sign);
    builder.Number(ParseNumber(text, is_whole ? Precision::kFloat64 : precision));
    return true;
  }

  Document::Builder builder;
  Precision precision;
};

struct UbjsonEvents {
  bool null() { return builder.Null(), true; }
  bool boolean(bool value) { return builder.Number(value), true; }
  bool number_integer(int64_t value) { return builder.Number(double(value)), true; }
  bool number_unsigned(uint64_t value) { return builder.Number(double(value)), true; }
  bool number_float(double value, const std::string&) { return builder.Number(value), true; }
  bool string(const std::string& text) { return builder.Text(text), true; }
  bool binary(const nlohmann::json::binary_t&) { return false; }  // UBJSON has none.
  bool key(const std::string& text) { return builder.Key(text), true; }
  bool start_object(size_t) { return builder.OpenObject(), true; }
  bool end_object() { return builder.Close(), true; }
  bool end_array() { return builder.Close(), true; }

  // A typed list of nulls or booleans takes no bytes, so a short file could claim any number.
  bool start_array(size_t count) {
    if (count != size_t(-1)) {
      Require(count <= items_left, "its lists have more items than it has bytes");
      items_left -= count;
    }
    builder.OpenList();
    return true;
  }

  bool parse_error(size_t position, const std::string&, const nlohmann::json::exception&) {
    fault_position = position;
    return false;
  }

  Document::Builder builder;
  size_t items_left;
  size_t fault_position = 0;
};

}  // namespace

Document Document::FromJson(std::string_view text, Precision precision) {
  using namespace rapidjson;
  std::string copy(text);  // Parsing in place saves copying each number.
  InsituStringStream stream(copy.data());
  JsonEvents events{{}, Builder(text.size()), precision};
  constexpr unsigned kFlags = kParseInsituFlag | kParseNumbersAsStringsFlag | kParseNanAndInfFlag;
  ParseResult result = Reader().Parse<kFlags>(stream, events);
  if (!result.IsError() && stream.Tell() < text.size()) {  // It stops at a zero byte.
    result.Set(kParseErrorDocumentRootNotSingular, stream.Tell());
  }
  if (result.IsError()) {
    Require(result.Offset() < text.size(), "its JSON ends too early");
    Fail("its JSON is malformed at byte ", WithSeparators(result.Offset() + 1), ". ",
         GetParseError_En(result.Code()));
  }
  return events.builder.Finish();
}

Document Document::FromUbjson(std::string_view bytes) {
  UbjsonEvents events{Builder(bytes.size()), bytes.size()};
  // `json::sax_parse` would also compile the parser of JSON text.
  constexpr auto kFormat = nlohmann::json::input_format_t::ubjson;
  using Input = nlohmann::detail::iterator_input_adapter<const char*>;
  nlohmann::detail::binary_reader<nlohmann::json, Input, UbjsonEvents> reader(
      Input(bytes.data(), bytes.data() + bytes.size()), kFormat);
  if (!reader.sax_parse(kFormat, &events)) {
    Require(events.fault_position <= bytes.size(), "its UBJSON ends too early");
    Fail("its UBJSON is malformed at byte ", WithSeparators(events.fault_position));
  }
  return events.builder.Finish();
}

void Value::RequireKind(bool holds, const char* kind) const {
  if (holds) return;
  if (key().empty()) Fail("an item of a list is not ", kind);
  Fail("'", Printable(key()), "' is not ", kind);
}

bool Value::IsEmpty() const {
  return node().kind == Kind::kNull || (IsNumbers() && node().content.size == 0);
}

double Value::Number() const {
  RequireKind(IsNumber(), "a number");
  return node().number;
}

std::string_view Value::Text() const {
  RequireKind(IsText(), "a text");
  return TextAt(node().content);
}

std::span<const double> Value::Numbers() const {
  if (IsEmpty()) return {};
  RequireKind(IsNumbers(), "a list of numbers");
  return std::span(document_->numbers_).subspan(node().content.first, node().content.size);
}

std::vector<Value> Value::Items() const {
  RequireKind(IsEmpty() || node().kind >= Kind::kList, "a list of texts or objects");
  std::vector<Value> items;
  for (Value item(*document_, index_ + 1); item.index_ < node().end;) {
    items.push_back(item);
    item.index_ = item.node().end;
  }
  return items;
}

std::optional<Value> Value::Find(std::string_view key) const {
  RequireKind(IsEmpty() || node().kind == Kind::kObject, "an object");
  for (Value item(*document_, index_ + 1); item.index_ < node().end;) {
    if (item.key() == key) return item;
    item.index_ = item.node().end;
  }
  return std::nullopt;
}

Value Value::operator[](std::string_view key) const {
  const std::optional<Value> found = Find(key);
  if (!found) Fail("it lacks '", key, "'");
  return *found;
}

std::string_view Value::TextOf(std::string_view key) const {
  const std::optional<Value> found = Find(key);
  return found ? found->Text() : std::string_view();
}

std::span<const double> Value::NumbersOf(std::string_view key) const {
  const std::optional<Value> found = Find(key);
  return found ? found->Numbers() : std::span<const double>();
}

std::vector<Value> Value::ItemsOf(std::string_view key) const {
  const std::optional<Value> found = Find(key);
  return found ? found->Items() : std::vector<Value>();
}

}  // namespace ortboost::trees
