#pragma once

#include <nanobind/nanobind.h>

namespace ortboost::python {

void BindOrtSession(nanobind::module_& module);

}  // namespace ortboost::python
