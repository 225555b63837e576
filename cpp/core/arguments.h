// Checks of attributes and inputs that several operator families make.
#pragma once

#include <initializer_list>
#include <string_view>

#include "core/operator.h"

namespace ortboost {

inline constexpr int kMaxElementsLog2 = 40;

// Throws unless an output can have this shape: no negative dimension, and at most 2^40 elements
// even if its zeros were ones. No product of its dimensions can then overflow.
void RequireOutputShape(const Shape& shape);

// The checked output shape that an int64 input spells out.
Shape ReadShapeInput(const TensorView& input);

// The position among `choices` of a string attribute, in either case. Without a `fallback`, the
// attribute is required.
size_t ReadChoice(const Attributes& attributes, const char* name,
                  std::initializer_list<std::string_view> choices, const char* fallback = nullptr);

}  // namespace ortboost
