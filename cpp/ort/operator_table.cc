#include "ort/operator_table.h"

namespace ortboost::ort {

std::vector<Operator> AllOperators() {
  std::vector<Operator> operators;
  return operators;
}

}  // namespace ortboost::ort
