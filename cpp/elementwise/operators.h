#pragma once

#include "core/operator.h"

namespace ortboost::elementwise {

void AddOperators(std::vector<Operator>& operators);

}  // namespace ortboost::elementwise
