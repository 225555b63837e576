#pragma once

#include "core/operator.h"

namespace ortboost::layout {

void AddOperators(std::vector<Operator>& operators);

}  // namespace ortboost::layout
