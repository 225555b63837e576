#include "core/arguments.h"

#include <algorithm>
#include <cctype>

#include "core/error.h"

namespace ortboost {

void RequireOutputShape(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    Require(size >= 0, "the output's dimensions must not be negative, but its shape is ", shape);
    Require(!__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) &&
                count <= int64_t{1} << kMaxElementsLog2,
            "the output may have at most 2^", kMaxElementsLog2, " elements, but its shape is ",
            shape);
  }
}

Shape ReadShapeInput(const TensorView& input) {
  Require(input.shape.size() == 1, "the input 'shape' must have rank 1, but has the shape ",
          input.shape);
  const auto sizes = input.Elements<int64_t>();
  Shape shape(sizes.begin(), sizes.end());
  RequireOutputShape(shape);
  return shape;
}

size_t ReadChoice(const Attributes& attributes, const char* name,
                  std::initializer_list<std::string_view> choices, const char* fallback) {
  const std::optional<std::string> given = attributes.String(name);
  Require(given || fallback, "the string attribute '", name, "' is required");
  const std::string value = given ? *given : fallback;
  std::string listed;
  for (const std::string_view& choice : choices) {
    const auto lower = [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); };
    if (std::ranges::equal(value, choice, {}, lower)) return &choice - choices.begin();
    listed.append(listed.empty() ? "" : ", ").append(choice);
  }
  Fail("'", name, "' must be one of ", listed, ", not '", Printable(value), "'");
}

}  // namespace ortboost
