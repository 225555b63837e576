#pragma once

#include <sstream>
#include <stdexcept>
#include <string_view>

namespace ortboost {

// A fault in a model or an input. The message gives the rule and the value found; the adapter
// adds the operator and the node.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Parts>
std::string Concatenate(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return std::move(text).str();
}

// Text from a model, fit for a message: short, and in ASCII, since bindings insist on valid UTF-8.
inline std::string Printable(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string shown(text.substr(0, kLongest));
  for (char& letter : shown) {
    if (letter < ' ' || letter > '~') letter = '?';
  }
  return text.size() > kLongest ? shown + "..." : shown;
}

// 1234567 as "1,234,567".
inline std::string WithSeparators(size_t number) {
  std::string text = std::to_string(number);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const Parts&... parts) {
  throw Error(Concatenate(parts...));
}

// The parts are evaluated even when the condition holds: guard costly ones with `if` and Fail.
template <class... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) [[unlikely]] {
    Fail(parts...);
  }
}

}  // namespace ortboost
