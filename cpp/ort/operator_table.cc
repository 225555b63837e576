#include "ort/operator_table.h"

#include "trees/operators.h"

namespace ortboost::ort {

std::vector<Operator> AllOperators() {
  std::vector<Operator> operators = trees::Operators();
  return operators;
}

}  // namespace ortboost::ort
