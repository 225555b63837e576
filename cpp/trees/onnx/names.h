// How ai.onnx.ml 1 to 4 spell a Mode, an AggregateCode and a Transform, in the order of their
// numbers.
#pragma once

#include <array>
#include <string_view>

namespace ortboost::trees {

inline constexpr std::array<std::string_view, 6> kModeNames = {
    "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"};
inline constexpr std::string_view kLeafName = "LEAF";
inline constexpr std::array<std::string_view, 4> kAggregateNames = {"AVERAGE", "SUM", "MIN", "MAX"};
inline constexpr std::array<std::string_view, 5> kTransformNames = {"NONE", "SOFTMAX", "LOGISTIC",
                                                                    "SOFTMAX_ZERO", "PROBIT"};

}  // namespace ortboost::trees
