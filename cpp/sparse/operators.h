#pragma once

#include "core/operator.h"

namespace ortboost::sparse {

void AddOperators(std::vector<Operator>& operators);

}  // namespace ortboost::sparse
