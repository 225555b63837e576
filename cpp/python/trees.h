#pragma once

#include <nanobind/nanobind.h>

namespace ortboost::python {

// Reading, storing and merging forests.
void BindForest(nanobind::module_& module);
// Running them on arrays.
void BindPredictor(nanobind::module_& module);

}  // namespace ortboost::python
