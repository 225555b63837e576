#include "python/columns.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/error.h"
#include "python/buffer.h"
#include "trees/encode/cells.h"

namespace ortboost::python {
namespace {

using trees::CellType;
using trees::ChunkedColumn;
using trees::ColumnView;

// One Python object as a cell.
struct Cell {
  CellType type = CellType::kMissing;
  union {
    double float64;
    float float32;
    int64_t integer;
    uint64_t large_integer;  // From 2^63 on.
    uint8_t boolean;
    std::string_view text = {};  // It points into the object.
  };
};

Cell RealCell(double number) {
  if (number == -1 && PyErr_Occurred()) throw nb::python_error();
  if (std::isnan(number)) return {};
  return {.type = CellType::kFloat64, .float64 = number};
}

Cell IntegerCell(PyObject* object) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (number == -1 && PyErr_Occurred()) throw nb::python_error();
  if (!overflow) return {.type = CellType::kInt64, .integer = number};
  const uint64_t large = PyLong_AsUnsignedLongLong(nb::int_(nb::handle(object)).ptr());
  if (!PyErr_Occurred()) return {.type = CellType::kUint64, .large_integer = large};
  PyErr_Clear();
  return RealCell(PyFloat_AsDouble(object));
}

// A name such as "numpy.float32" or "complex". Python's stable ABI spells one out anew each time,
// which takes longer than the trees do, so the names are kept.
const std::string& TypeName(nb::handle object) {
  static std::unordered_map<PyObject*, std::string> names;  // The GIL guards it.
  const nb::handle type = object.type();
  if (const auto known = names.find(type.ptr()); known != names.end()) return known->second;
  const std::string module = nb::str(nb::getattr(type, "__module__", nb::str("builtins"))).c_str();
  const std::string name = nb::str(type.attr("__name__")).c_str();
  type.inc_ref();  // No other type may get its address.
  return names.emplace(type.ptr(), module == "builtins" ? name : module + "." + name).first->second;
}

// The scalars of NumPy, pandas and the standard library are known by their types' names, so that
// none of those modules has to be imported.
Cell LibraryCell(PyObject* object) {
  const std::string_view type = TypeName(object);
  if (type == "numpy.float32" || type == "numpy.float16") {
    return {.type = CellType::kFloat32, .float32 = float(PyFloat_AsDouble(object))};
  }
  if (type == "numpy.bool" || type == "numpy.bool_") {
    return {.type = CellType::kUint8, .boolean = PyObject_IsTrue(object) == 1};
  }
  if (type == "numpy.longdouble" || type.ends_with("Decimal") || type == "fractions.Fraction") {
    return RealCell(PyFloat_AsDouble(object));
  }
  if (type.ends_with("NAType") || type.ends_with("NaTType")) return {};
  if (PyIndex_Check(object) && !PySequence_Check(object)) return IntegerCell(object);
  return {.type = CellType::kUnreadable, .integer = 0};
}

Cell CellOf(PyObject* object) {
  if (PyFloat_CheckExact(object)) return RealCell(PyFloat_AsDouble(object));
  if (PyUnicode_Check(object)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(object, &size);
    if (!text) throw nb::python_error();
    return {.type = CellType::kTextStringView, .text = {text, size_t(size)}};
  }
  if (object == Py_None) return {};
  if (PyBool_Check(object)) return {.type = CellType::kUint8, .boolean = object == Py_True};
  if (PyLong_Check(object)) return IntegerCell(object);
  if (PyFloat_Check(object)) return RealCell(PyFloat_AsDouble(object));
  if (PyBytes_Check(object)) {
    return {.type = CellType::kTextStringView,
            .text = {PyBytes_AsString(object), size_t(PyBytes_Size(object))}};
  }
  return LibraryCell(object);
}

ColumnView ViewOf(const Cell& cell) { return {cell.type, &cell.float64}; }

template <class Number>
Number NumberOf(const Cell& cell) {
  Number number;
  trees::ReadNumbers(ViewOf(cell), 0, 1, &number);
  return number;
}

// What a column that is made of Python objects points to.
struct Objects {
  nb::tuple objects;  // Unlike a list, no other thread can change it while the trees run.
  std::vector<Cell> cells = {};
  std::vector<std::string_view> texts = {};
  std::list<std::string> made_texts = {};
  std::vector<int64_t> integers = {};
  std::vector<double> reals = {};
  std::vector<uint8_t> validity = {};

  ColumnView Unreadable(nb::handle object) {
    const std::string& description =
        made_texts.emplace_back(Concatenate("values of the type ", TypeName(object)));
    return {CellType::kUnreadable, description.c_str()};
  }
};

template <class IsPresent>
std::vector<uint8_t> MakeValidity(size_t rows, IsPresent is_present) {
  std::vector<uint8_t> bits((rows + 7) / 8);
  for (size_t row = 0; row < rows; ++row) bits[row / 8] |= uint8_t{is_present(row)} << row % 8;
  return bits;
}

bool IsReal(const Cell& cell) {
  return cell.type == CellType::kFloat64 || cell.type == CellType::kFloat32;
}

bool IsLargeInteger(const Cell& cell) { return cell.type == CellType::kUint64; }
bool IsNegativeInteger(const Cell& cell) {
  return cell.type == CellType::kInt64 && cell.integer < 0;
}

// CatBoost's users fill the gaps of a column of texts with a number, such as -999.
ColumnView AsTexts(std::span<const Cell> cells, Objects& held) {
  ColumnView view{CellType::kTextStringView};
  held.texts.resize(cells.size());
  for (size_t row = 0; row < cells.size(); ++row) {
    const Cell& cell = cells[row];
    if (cell.type == CellType::kTextStringView) {
      held.texts[row] = cell.text;
    } else if (!std::isnan(NumberOf<double>(cell))) {
      if (IsReal(cell)) return {CellType::kUnreadable, "both text and floats"};
      held.texts[row] = held.made_texts.emplace_back(IsLargeInteger(cell)
                                                         ? std::to_string(cell.large_integer)
                                                         : std::to_string(NumberOf<int64_t>(cell)));
      view.has_spelt_integers = true;
    }
  }
  view.data = held.texts.data();
  return view;
}

// Integers stay integers, because identifiers of 64 bits do not survive a float64.
ColumnView AsNumbers(std::span<const Cell> cells, Objects& held) {
  const bool is_unsigned = std::ranges::any_of(cells, IsLargeInteger);
  if (std::ranges::any_of(cells, IsReal) ||
      (is_unsigned && std::ranges::any_of(cells, IsNegativeInteger))) {
    for (const Cell& cell : cells) held.reals.push_back(NumberOf<double>(cell));
    return {CellType::kFloat64, held.reals.data()};
  }
  for (const Cell& cell : cells) held.integers.push_back(NumberOf<int64_t>(cell));
  held.validity =
      MakeValidity(cells.size(), [&](size_t row) { return cells[row].type != CellType::kMissing; });
  return {.type = is_unsigned ? CellType::kUint64 : CellType::kInt64,
          .data = held.integers.data(),
          .validity = held.validity.data()};
}

ChunkedColumn ReadObjects(nb::handle sequence) {
  const auto held = std::make_shared<Objects>(Objects{.objects = nb::tuple(sequence)});
  const size_t rows = held->objects.size();
  std::vector<Cell> cells;
  cells.reserve(rows);
  bool has_text = false;
  for (const nb::handle object : held->objects) {
    const CellType type = cells.emplace_back(CellOf(object.ptr())).type;
    if (type == CellType::kUnreadable) return {{{held->Unreadable(object), rows}}, held};
    has_text |= type == CellType::kTextStringView;
  }
  return {{{has_text ? AsTexts(cells, *held) : AsNumbers(cells, *held), rows}}, held};
}

std::optional<ChunkedColumn> ReadInPlace(nb::handle array) {
  const auto buffer = std::make_shared<Buffer>(array, PyBUF_RECORDS_RO);
  const CellType type = buffer->TypeOfCells();
  const Py_buffer& view = buffer->view;
  if (type == CellType::kUnreadable || view.ndim != 1) return std::nullopt;
  const ColumnView cells{type, view.buf, view.strides[0] / view.itemsize};
  return ChunkedColumn{{{cells, size_t(view.shape[0])}}, buffer};
}

ChunkedColumn RequireInPlace(nb::handle array) {
  std::optional<ChunkedColumn> column = ReadInPlace(array);
  if (!column) Fail("a vector of plain numbers was expected");
  return *std::move(column);
}

}  // namespace

ChunkedColumn ReadColumn(nb::handle values) {
  if (PyList_Check(values.ptr()) || PyTuple_Check(values.ptr())) return ReadObjects(values);
  if (std::optional<ChunkedColumn> column = ReadInPlace(values)) return *std::move(column);

  const auto axes = nb::cast<int>(values.attr("ndim"));
  Require(axes == 1, "a column must be a vector, but one has ", axes, " axes");
  const nb::object dtype = values.attr("dtype");
  const char kind = nb::cast<char>(dtype.attr("kind"));
  if (kind == 'O' || kind == 'U' || kind == 'S' || kind == 'T') {
    return ReadObjects(values.attr("tolist")());
  }
  if (kind == 'f' || kind == 'i' || kind == 'u') {
    const int bytes = std::clamp(nb::cast<int>(dtype.attr("itemsize")), kind == 'f' ? 4 : 1, 8);
    return RequireInPlace(values.attr("astype")(Concatenate('=', kind, bytes).c_str()));
  }
  const auto description = std::make_shared<std::string>(
      Concatenate("values of the type ", nb::str(nb::handle(dtype)).c_str()));
  return {{{{CellType::kUnreadable, description->c_str()}, nb::len(values)}}, description};
}

ChunkedColumn ReadMaskedColumn(nb::handle values, nb::handle is_missing) {
  ChunkedColumn column = RequireInPlace(values);
  const ChunkedColumn mask = RequireInPlace(is_missing);
  auto& [cells, rows] = column.chunks[0];
  const ColumnView& flags = mask.chunks[0].cells;
  Require(flags.type == CellType::kUint8 && mask.CountRows() == rows, "the mask does not fit");
  // The bits of a column's validity are numbered like its cells, which must thus be adjacent.
  if (cells.stride != 1 && rows > 1) return ReadMaskedColumn(values.attr("copy")(), is_missing);

  struct Masked {
    std::shared_ptr<const void> numbers;
    std::vector<uint8_t> validity;
  };
  const auto is_present = [&](size_t row) {
    return static_cast<const uint8_t*>(flags.data)[trees::CellOf(flags, row)] == 0;
  };
  const auto held = std::make_shared<Masked>(Masked{column.owner, MakeValidity(rows, is_present)});
  cells.validity = held->validity.data();
  column.owner = held;
  return column;
}

ChunkedColumn ReadCodedColumn(nb::handle codes, const ChunkedColumn& categories) {
  Require(categories.chunks.size() == 1, "the categories must be one chunk");
  ChunkedColumn column = RequireInPlace(codes);
  struct Coded {
    std::shared_ptr<const void> codes, categories;
    ColumnView dictionary;
  };
  const auto held =
      std::make_shared<Coded>(Coded{column.owner, categories.owner, categories.chunks[0].cells});
  column.chunks[0].cells.dictionary = &held->dictionary;
  column.chunks[0].cells.dictionary_rows = categories.chunks[0].rows;
  column.owner = held;
  return column;
}

std::optional<trees::ChunkedTable> ReadRow(const nb::tuple& values) {
  const auto held = std::make_shared<Objects>(Objects{.objects = values});
  std::vector<ColumnView> columns;
  columns.reserve(values.size());
  held->cells.reserve(values.size());
  for (const nb::handle value : values) {
    const Cell& cell = held->cells.emplace_back(CellOf(value.ptr()));
    if (cell.type != CellType::kUnreadable) {
      columns.push_back(ViewOf(cell));
    } else if (nb::hasattr(value, "__len__")) {
      return std::nullopt;
    } else {
      columns.push_back(held->Unreadable(value));
    }
  }
  return trees::ChunkedTable(std::move(columns), 1, held);
}

}  // namespace ortboost::python
