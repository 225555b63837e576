#include "trees/trainers/text.h"

#include <fast_float/fast_float.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <charconv>

namespace ortboost::trees {
namespace {

// Reads the number at the start of a text, and removes it. libc++ has no std::from_chars for reals.
template <class Real>
double TakeNumber(std::string_view& text) {
  Real number = 0;
  const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), number);
  // A number that is out of range has become zero or infinite.
  if (error == std::errc::invalid_argument) Fail("'", Printable(text), "' is not a number");
  text.remove_prefix(end - text.data());
  return number;
}

double TakeNumber(std::string_view& text, Precision precision) {
  return precision == Precision::kFloat32 ? TakeNumber<float>(text) : TakeNumber<double>(text);
}

}  // namespace

double ParseNumber(std::string_view text, Precision precision) {
  std::string_view rest = text;
  const double number = TakeNumber(rest, precision);
  if (!rest.empty()) Fail("'", Printable(text), "' is not a number");
  return number;
}

uint64_t ParseUnsigned(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    Fail("'", Printable(text), "' is not a whole number");
  }
  return number;
}

void ParseNumbers(std::string_view text, std::string_view separators, std::vector<double>& numbers,
                  Precision precision) {
  const auto at_separator = [&] { return std::ranges::count(separators, text.front()) > 0; };
  numbers.clear();
  while (!text.empty()) {
    if (at_separator()) {
      text.remove_prefix(1);
      continue;
    }
    const std::string_view start = text;
    numbers.push_back(TakeNumber(text, precision));
    if (!text.empty() && !at_separator()) Fail("'", Printable(start), "' is not a number");
  }
}

bool IsUtf8(std::string_view text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  for (unsigned letter = 0; stream.Tell() < text.size();) {
    if (!rapidjson::UTF8<>::Decode(stream, &letter)) return false;
  }
  return true;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

}  // namespace ortboost::trees
