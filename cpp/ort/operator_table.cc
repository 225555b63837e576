#include "ort/operator_table.h"

#include "elementwise/operators.h"
#include "layout/operators.h"
#include "scatter/operators.h"
#include "sparse/operators.h"
#include "trees/ops/extended_operators.h"
#include "trees/ops/operators.h"

namespace ortboost::ort {

std::vector<Operator> AllOperators() {
  std::vector<Operator> operators = trees::Operators();
  trees::AddExtendedOperators(operators);
  elementwise::AddOperators(operators);
  layout::AddOperators(operators);
  scatter::AddOperators(operators);
  sparse::AddOperators(operators);
  return operators;
}

}  // namespace ortboost::ort
