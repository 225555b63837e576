#pragma once

#include <nanobind/nanobind.h>

#include <bit>
#include <string_view>

#include "core/dtype.h"
#include "core/error.h"
#include "trees/encode/table.h"
#include "trees/model/matrix.h"

namespace ortboost::python {

namespace nb = nanobind;

// An array's memory by Python's buffer protocol, which costs a fraction of what DLPack does. The
// memory stays in place for as long as this lives.
struct Buffer {
  // `flags` must ask for the format and the strides. An object that cannot meet them, or None,
  // gives an empty view.
  Buffer(nb::handle array, int flags) {
    if (!array.is_none() && PyObject_GetBuffer(array.ptr(), &view, flags) != 0) PyErr_Clear();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view); }

  // kUnreadable unless it holds aligned numbers in this machine's byte order.
  trees::CellType TypeOfCells() const {
    using enum trees::CellType;
    if (!view.obj || std::string_view(view.format).size() != 1) return kUnreadable;
    auto addresses = uintptr_t(view.buf);
    for (int axis = 0; axis < view.ndim; ++axis) addresses |= uintptr_t(view.strides[axis]);
    const auto size = size_t(view.itemsize);
    if ((addresses & (size - 1)) != 0) return kUnreadable;

    const auto is_one_of = [&](std::string_view letters) {
      return letters.find(view.format[0]) != std::string_view::npos;
    };
    static constexpr trees::CellType kSigned[] = {kInt8, kInt16, kInt32, kInt64};
    static constexpr trees::CellType kUnsigned[] = {kUint8, kUint16, kUint32, kUint64};
    if (is_one_of("fd")) return size == 4 ? kFloat32 : kFloat64;
    if (is_one_of("bhilq")) return kSigned[std::countr_zero(size)];
    return is_one_of("?BHILQ") ? kUnsigned[std::countr_zero(size)] : kUnreadable;
  }

  // kAny for a type that no matrix has.
  DType Type() const {
    const trees::CellType type = TypeOfCells();
    if (type == trees::CellType::kFloat32) return DType::kFloat32;
    if (type == trees::CellType::kFloat64) return DType::kFloat64;
    if (type == trees::CellType::kInt32) return DType::kInt32;
    return type == trees::CellType::kInt64 ? DType::kInt64 : DType::kAny;
  }

  trees::Matrix AsMatrix() const {
    const DType type = Type();
    Require(type != DType::kAny && view.ndim == 2,
            "the input must be an aligned matrix of float32, float64, int32 or int64");
    return {view.buf,
            type,
            size_t(view.shape[0]),
            size_t(view.shape[1]),
            view.strides[0] / view.itemsize,
            view.strides[1] / view.itemsize};
  }

  Py_buffer view{};
};

}  // namespace ortboost::python
