#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "core/error.h"
#include "python/buffer.h"
#include "python/columns.h"
#include "python/gil.h"
#include "python/trees.h"
#include "trees/encode/arrow.h"
#include "trees/encode/cells.h"

namespace ortboost::python {
namespace {

using trees::CellType;
using trees::ChunkedColumn;
using trees::ChunkedTable;

template <class Struct>
Struct& Unwrap(nb::handle capsule, const char* name) {
  void* pointer = PyCapsule_GetPointer(capsule.ptr(), name);
  if (!pointer) throw nb::python_error();
  return *static_cast<Struct*>(pointer);
}

trees::ArrowColumns ImportArrow(nb::handle source, bool may_be_table) {
  if (!nb::hasattr(source, "__arrow_c_stream__")) {
    const nb::tuple capsules(source.attr("__arrow_c_array__")());
    return trees::ImportArray(Unwrap<trees::ArrowSchema>(capsules[0], "arrow_schema"),
                              Unwrap<trees::ArrowArray>(capsules[1], "arrow_array"), may_be_table);
  }
  const nb::object capsule = source.attr("__arrow_c_stream__")();
  auto& stream = Unwrap<trees::ArrowStream>(capsule, "arrow_array_stream");
  // The producer may wait for threads of its own, which need the GIL.
  const ReleasedGil unlocked;
  return trees::ImportStream(stream, may_be_table);
}

auto ReadArrow(nb::handle source, bool may_be_table) {
  auto [names, columns] = ImportArrow(source, may_be_table);
  return std::pair(std::move(names), std::move(columns));
}

// Each of the columns is a Column, or anything that ReadColumn takes.
void MakeTable(ChunkedTable* table, const nb::list& sources) {
  std::vector<ChunkedColumn> read;
  read.reserve(sources.size());
  std::vector<const ChunkedColumn*> columns;
  columns.reserve(sources.size());
  for (const nb::handle source : sources) {
    const bool is_read = nb::isinstance<ChunkedColumn>(source);
    columns.push_back(is_read ? nb::cast<const ChunkedColumn*>(source)
                              : &read.emplace_back(ReadColumn(source)));
  }
  new (table) ChunkedTable(columns);
}

std::vector<size_t> CategoryColumns(const ChunkedTable& table, bool counts_text) {
  const std::span<const trees::ColumnView> columns = table.Part(0).columns;
  std::vector<size_t> positions;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].dictionary || (counts_text && IsText(columns[i].type))) positions.push_back(i);
  }
  return positions;
}

// Whether NumPy would join some columns into a float32 matrix, as the trainers have it do.
// `is_counted` has a byte for each column, which is 1 for those to join.
bool JoinsToFloat32(const ChunkedTable& table, const nb::bytes& is_counted) {
  const std::span<const trees::ColumnView> columns = table.Part(0).columns;
  bool has_float32 = false;
  for (size_t i = 0; i < std::min(columns.size(), is_counted.size()); ++i) {
    if (!is_counted.c_str()[i]) continue;
    const CellType type = ValuesOf(columns[i]).type;
    if (NeedsFloat64(type)) return false;
    has_float32 |= type == CellType::kFloat32;
  }
  return has_float32;
}

// NumPy's letter for the type of each column. Text is "O", and a column that holds nothing is "-".
std::string TypeLetters(const ChunkedTable& table) {
  constexpr std::string_view kLetters = "fdbhiqBHIQ?-";
  static_assert(kLetters.size() == size_t(CellType::kMissing) + 1);
  std::string letters;
  for (const trees::ColumnView& column : table.Part(0).columns) {
    const auto type = size_t(ValuesOf(column).type);
    letters += type < kLetters.size() ? kLetters[type] : 'O';
  }
  return letters;
}

// Writes the table's numbers to a column-major matrix, for a model that needs one.
void CopyNumbers(const ChunkedTable& table, nb::handle matrix) {
  const Buffer buffer(matrix, PyBUF_F_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE);
  Require(buffer.Type() == DType::kFloat64 &&
              size_t(buffer.view.len) == table.rows() * table.width() * sizeof(double),
          "the matrix does not fit the table");
  table.CopyNumbers(static_cast<double*>(buffer.view.buf));
}

nb::object CellAsObject(const trees::ColumnView& cells, size_t row) {
  if (cells.type == CellType::kMissing || IsNull(cells, row)) return nb::none();
  if (IsText(cells.type)) {
    const std::optional<std::string_view> text = TextAt(cells, row);
    return text ? nb::object(nb::str(text->data(), text->size())) : nb::none();
  }
  if (cells.type == CellType::kFloat32 || cells.type == CellType::kFloat64) {
    double number = 0;
    ReadNumbers(cells, row, 1, &number);
    return std::isnan(number) ? nb::none() : nb::object(nb::float_(number));
  }
  int64_t integer = 0;
  ReadNumbers(cells, row, 1, &integer);
  if (!cells.dictionary) {
    return cells.type == CellType::kUint64 ? nb::int_(uint64_t(integer)) : nb::int_(integer);
  }
  const bool is_entry = integer >= 0 && size_t(integer) < cells.dictionary_rows;
  return is_entry ? CellAsObject(*cells.dictionary, integer) : nb::none();
}

// One column as Python's own values, with None for a missing one. It feeds ONNX Runtime.
nb::list Cells(const ChunkedTable& table, size_t column) {
  Require(column < table.width(), "the table has no column ", column);
  nb::list objects;
  for (size_t index = 0; index < table.part_count(); ++index) {
    const trees::Table part = table.Part(index);
    const trees::ColumnView& cells = part.columns[column];
    Require(ValuesOf(cells).type != CellType::kUnreadable, "column ", column,
            " must hold numbers or text");
    for (size_t row = 0; row < part.rows; ++row) objects.append(CellAsObject(cells, row));
  }
  return objects;
}

}  // namespace

void BindTables(nb::module_& module) {
  nb::class_<ChunkedColumn>(module, "Column")
      .def_static("of", ReadColumn)
      .def_static("masked", ReadMaskedColumn)
      .def_static("coded", ReadCodedColumn);
  module.def("read_arrow", ReadArrow, nb::arg("source"), nb::arg("may_be_table") = true);

  nb::class_<ChunkedTable>(module, "Table")
      .def("__init__", MakeTable)
      .def_static("of_row", ReadRow)
      .def("__len__", &ChunkedTable::rows)
      .def_prop_ro("width", &ChunkedTable::width)
      .def("copy_numbers", CopyNumbers)
      .def("cells", Cells)
      .def("category_columns", CategoryColumns, nb::arg("counts_text") = false)
      .def("type_letters", TypeLetters)
      .def("joins_to_float32", JoinsToFloat32);
}

}  // namespace ortboost::python
