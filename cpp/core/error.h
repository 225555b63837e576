#pragma once

#include <sstream>
#include <stdexcept>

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
