#pragma once

#include <nanobind/nanobind.h>

namespace ortboost::python {

void BindCuda(nanobind::module_& module);

}  // namespace ortboost::python
