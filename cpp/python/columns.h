// Python's arrays and objects as the columns of a table. What these functions return holds Python
// objects, so it must be freed with the GIL held.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "trees/encode/chunked_table.h"

namespace ortboost::python {

// A NumPy vector of any type, a list or a tuple. Plain numbers are read where they lie.
trees::ChunkedColumn ReadColumn(nanobind::handle values);

// The same for numbers, with a vector of booleans that is true where a cell is missing.
trees::ChunkedColumn ReadMaskedColumn(nanobind::handle values, nanobind::handle is_missing);

// A column of categories. Each code is a row of `categories`, or is negative for a missing cell.
trees::ChunkedColumn ReadCodedColumn(nanobind::handle codes,
                                     const trees::ChunkedColumn& categories);

// A table of one row. It is empty if one of the values is itself a sequence.
std::optional<trees::ChunkedTable> ReadRow(const nanobind::tuple& values);

}  // namespace ortboost::python
