// Numbers and names, as trainers' files spell them.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "trees/model/precision.h"

namespace ortboost::trees {

// The number of that precision which is nearest to a text. Going through float64 would round twice,
// which changes the float32 7.038531e-26. Throws unless the whole text is a number.
double ParseNumber(std::string_view text, Precision precision = Precision::kFloat64);

uint64_t ParseUnsigned(std::string_view text);

// Replaces `numbers` by those in a text, which has any amount of `separators` around them.
void ParseNumbers(std::string_view text, std::string_view separators, std::vector<double>& numbers,
                  Precision precision = Precision::kFloat64);

bool IsUtf8(std::string_view text);

std::string_view Trim(std::string_view text);

// Removes all up to the first `separator` from a text, and returns it without the separator.
std::string_view TakeUntil(std::string_view& text, char separator);

// Throws unless a file's number is whole, and from 0 to `count` - 1. `what` names it in the error.
inline uint32_t ToIndex(double number, size_t count, std::string_view what) {
  if (!(number >= 0 && number < double(count) && double(uint32_t(number)) == number)) {
    Fail(what, " is ", number, ", which is out of range");
  }
  return uint32_t(number);
}

// Beyond this, neighbouring integers are one float64, so a look-up could find another category.
inline bool IsExactCategory(double number) { return std::abs(number) < 0x1p53; }

}  // namespace ortboost::trees
