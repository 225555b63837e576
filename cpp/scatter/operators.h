#pragma once

#include "core/operator.h"

namespace ortboost::scatter {

void AddOperators(std::vector<Operator>& operators);

}  // namespace ortboost::scatter
