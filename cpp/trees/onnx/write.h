// The inverse of read.h: a forest as the attributes of ONNX's own operators.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "trees/model/onnx_head.h"

namespace ortboost::trees {

// Real numbers are doubles here, whichever form the attribute takes.
using AttributeValue = std::variant<int64_t, std::string, std::vector<int64_t>, std::vector<double>,
                                    std::vector<std::string_view>>;
using AttributeMap = std::map<std::string, AttributeValue>;

// A TreeEnsembleRegressor that gives the aggregated values, for a classifier too.
AttributeMap WriteRegressor(const Forest& forest, const OnnxHead& head);

// A TreeEnsemble. Throws for a forest that this operator cannot express.
AttributeMap WriteEnsemble(const Forest& forest, const OnnxHead& head);

}  // namespace ortboost::trees
