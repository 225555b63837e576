#pragma once

#include <vector>

#include "core/operator.h"

namespace ortboost::ort {

// Every operator that the library registers.
std::vector<Operator> AllOperators();

}  // namespace ortboost::ort
