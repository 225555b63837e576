// The inverse of read.h: a forest as the attributes of ONNX's own operators.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "trees/model/forest.h"

namespace ortboost::trees {

// Real numbers are doubles here, whichever form the attribute takes.
using AttributeValue =
    std::variant<int64_t, std::string, std::vector<int64_t>, std::vector<double>>;
using AttributeMap = std::map<std::string, AttributeValue>;

// A TreeEnsembleRegressor that gives the aggregated values, for a classifier too. `nodes_modes` is
// joined by commas.
AttributeMap WriteRegressor(const Forest& forest);

// A TreeEnsemble. Throws for a forest that this operator cannot express.
AttributeMap WriteEnsemble(const Forest& forest);

}  // namespace ortboost::trees
