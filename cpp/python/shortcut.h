#pragma once

#include <nanobind/nanobind.h>

namespace ortboost::python {

// Running a session's one kernel on NumPy arrays, with no ONNX Runtime in between.
void BindShortcut(nanobind::module_& module);

}  // namespace ortboost::python
