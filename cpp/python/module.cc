#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "core/error.h"
#include "python/cuda.h"
#include "python/ort_session.h"
#include "python/shortcut.h"
#include "python/trees.h"
#include "simd/targets.h"

namespace nb = nanobind;

NB_MODULE(_native, module) {
  // nanobind would list as leaks, at exit, the objects that daemon threads are still using.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ortboost::Error& error) {
      const nb::object type = nb::module_::import_("ortboost._errors").attr("OrtboostError");
      PyErr_SetObject(type.ptr(),
                      nb::steal(PyUnicode_DecodeUTF8(
                                    error.what(),
                                    static_cast<Py_ssize_t>(std::strlen(error.what())), "replace"))
                          .ptr());
    }
  });
  module.def("available_targets", ortboost::simd::AvailableTargets);
  module.def("active_target", ortboost::simd::ActiveTarget);
  ortboost::python::BindOrtSession(module);
  ortboost::python::BindShortcut(module);
  ortboost::python::BindModel(module);
  ortboost::python::BindParts(module);
  ortboost::python::BindOnnxTrees(module);
  ortboost::python::BindTrainers(module);
  ortboost::python::BindTables(module);
  ortboost::python::BindPredictor(module);
  ortboost::python::BindExplainer(module);
  ortboost::python::BindCuda(module);
}
