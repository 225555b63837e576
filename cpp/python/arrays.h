#pragma once

#include <nanobind/ndarray.h>

#include <memory>
#include <vector>

#include "core/dtype.h"

namespace ortboost::python {

namespace nb = nanobind;

// kAny for a type that no kernel takes.
inline DType TypeOf(nb::dlpack::dtype type) {
  if (type == nb::dtype<float>()) return DType::kFloat32;
  if (type == nb::dtype<double>()) return DType::kFloat64;
  if (type == nb::dtype<int32_t>()) return DType::kInt32;
  if (type == nb::dtype<int64_t>()) return DType::kInt64;
  return type == nb::dtype<uint8_t>() ? DType::kUint8 : DType::kAny;
}

template <class T>
nb::object CopyToArray(const std::vector<T>& values) {
  return nb::ndarray<nb::numpy, const T>(values.data(), {values.size()}).cast(nb::rv_policy::copy);
}

}  // namespace ortboost::python
