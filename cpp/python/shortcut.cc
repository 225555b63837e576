// One row of a forest takes less time than ONNX Runtime needs to hand it over. So where a graph is
// just one of our nodes, its kernel is called from here. Only plainly correct calls are answered.
// Any other gives None, and the caller turns to ONNX Runtime, for its conversions or its error.
//
// NumPy's C API reads and makes an array several times as fast as the buffer protocol does.
#include "python/shortcut.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "core/platform.h"
#include "ort/kernel_log.h"
#include "python/gil.h"
#include "python/thread_pool.h"

namespace ortboost::python {
namespace {

namespace nb = nanobind;
using ort::CreatedKernel;

constexpr size_t kMostNodeOutputs = 2;  // The labels and the scores.

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// Takes over the result of a function of Python's C API, which is null after an error.
nb::object Checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

int NumpyTypeOf(DType type) {
  if (type == DType::kFloat32) return NPY_FLOAT32;
  if (type == DType::kFloat64) return NPY_FLOAT64;
  if (type == DType::kInt32) return NPY_INT32;
  if (type == DType::kInt64) return NPY_INT64;
  if (type == DType::kUint8) return NPY_UINT8;
  if (type == DType::kBool) return NPY_BOOL;
  return type == DType::kString ? NPY_OBJECT : NPY_NOTYPE;
}

void AppendText(PyObject* text, std::string& characters) {
  Require(text && PyUnicode_CheckExact(text), "a cell is no str");
  Py_ssize_t size = 0;
  const char* utf8 = PyUnicode_AsUTF8AndSize(text, &size);
  if (!utf8) throw nb::python_error();
  characters.append(utf8, size);
}

// A cell of NumPy's fixed-width text. ONNX Runtime reads it up to its first zero.
void AppendText(std::span<const Py_UCS4> padded, std::string& characters) {
  const std::span text(padded.begin(), std::ranges::find(padded, 0));
  if (std::ranges::all_of(text, [](Py_UCS4 letter) { return letter < 128; })) {
    for (const Py_UCS4 letter : text) characters.push_back(char(letter));
    return;
  }
  const auto* bytes = reinterpret_cast<const char*>(text.data());
  int byte_order = -1;  // Little-endian. With no order given, a leading U+FEFF would be dropped.
  const auto size = Py_ssize_t(text.size_bytes());
  AppendText(Checked(PyUnicode_DecodeUTF32(bytes, size, "strict", &byte_order)).ptr(), characters);
}

StringTensor StringsOf(PyArrayObject* array) {
  const auto count = size_t(PyArray_SIZE(array));
  const size_t width = PyArray_ITEMSIZE(array) / sizeof(Py_UCS4);
  const bool holds_objects = PyArray_TYPE(array) == NPY_OBJECT;
  const void* cells = PyArray_DATA(array);
  StringTensor strings{{}, std::vector<size_t>(count + 1)};
  for (size_t i = 0; i < count; ++i) {
    if (holds_objects) {
      AppendText(static_cast<PyObject* const*>(cells)[i], strings.characters);
    } else {
      AppendText({static_cast<const Py_UCS4*>(cells) + i * width, width}, strings.characters);
    }
    strings.offsets[i + 1] = strings.characters.size();
  }
  return strings;
}

struct GraphInput {
  nb::object name;
  DType type;
  std::vector<int64_t> shape;  // A free size is negative.

  // The array as a kernel reads it, or a null object unless ONNX Runtime would take it as it is.
  nb::object Accept(PyObject* value) const {
    if (!value || !PyArray_CheckExact(value)) return {};
    PyArrayObject* array = AsArray(value);
    const bool has_type = PyArray_TYPE(array) == NumpyTypeOf(type) ||
                          (type == DType::kString && PyArray_TYPE(array) == NPY_UNICODE);
    const auto fits = [](int64_t declared, npy_intp size) {
      return size > 0 && (declared < 0 || declared == size);
    };
    const std::span sizes(PyArray_DIMS(array), PyArray_NDIM(array));
    if (!has_type || !PyArray_ISNOTSWAPPED(array) || !std::ranges::equal(shape, sizes, fits)) {
      return {};
    }
    if (PyArray_ISCARRAY_RO(array)) return nb::borrow(value);
    return Checked(CallOrSleepAtExit(PyArray_NewCopy, array, NPY_CORDER));
  }
};

struct GraphOutput {
  size_t node_output;
  // Functions that do the work of the nodes after ours. None may be written in Python: a signal's
  // handler would run inside it, and its KeyboardInterrupt would be taken for the step's failure.
  std::vector<nb::object> steps;
};

// One run of the kernel. Our tree kernels take their inputs, allocate their outputs, and only then
// compute. So the GIL is released when the last output exists.
class ArrayContext final : public RunContext {
 public:
  struct Argument {
    nb::object array;  // Null for the stored forest, which the kernel has read already.
    DType type = DType::kAny;
  };

  ArrayContext(std::span<const Argument> inputs, std::span<const Parameter> declared,
               std::span<nb::object> outputs, const Executor& executor)
      : inputs_(inputs), declared_(declared), outputs_(outputs), executor_(executor) {}

  size_t InputCount() const override { return inputs_.size(); }

  TensorView Input(size_t index) const override {
    PyArrayObject* array = AsArray(inputs_[index].array);
    const npy_intp* sizes = PyArray_DIMS(array);
    return {inputs_[index].type, Shape(sizes, sizes + PyArray_NDIM(array)), PyArray_DATA(array)};
  }

  StringTensor InputStrings(size_t index) const override {
    Require(!unlocked_, "strings are read with the GIL held");
    return StringsOf(AsArray(inputs_[index].array));
  }

  void* AllocateOutput(size_t index, const Shape& shape) const override {
    Require(!unlocked_, "an output is allocated twice");
    static_assert(sizeof(npy_intp) == sizeof(Shape::value_type));
    const auto* sizes = reinterpret_cast<const npy_intp*>(shape.data());
    const int type = NumpyTypeOf(declared_[index].type);
    outputs_[index] = Checked(PyArray_SimpleNew(int(shape.size()), sizes, type));
    void* data = PyArray_DATA(AsArray(outputs_[index]));
    if (++allocated_ == declared_.size()) unlocked_.emplace();
    return data;
  }

  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override {
    executor_.ParallelFor(count, task);
  }

 private:
  std::span<const Argument> inputs_;
  std::span<const Parameter> declared_;
  std::span<nb::object> outputs_;
  const Executor& executor_;
  mutable size_t allocated_ = 0;
  mutable std::optional<ReleasedGil> unlocked_;
};

class Shortcut {
 public:
  using InputTuple = std::tuple<nb::object, int, std::vector<int64_t>>;
  using OutputTuple = std::tuple<nb::object, size_t, std::vector<nb::object>>;

  // `arguments` has, for each input of the node, its position among `inputs`, if it is one of them.
  Shortcut(CreatedKernel node, const std::vector<InputTuple>& inputs,
           std::vector<std::optional<size_t>> arguments, const std::vector<OutputTuple>& outputs,
           size_t threads)
      : node_(std::move(node)), arguments_(std::move(arguments)), pool_(threads) {
    Require(node_.outputs.size() <= kMostNodeOutputs, "the node is no tree operator");
    for (const auto& [name, type, shape] : inputs) inputs_.push_back({name, DType(type), shape});
    for (const auto& [name, node_output, steps] : outputs) {
      Require(node_output < node_.outputs.size(), "the node has no output ", node_output);
      output_positions_[name] = outputs_.size();
      outputs_.push_back({node_output, steps});
    }
  }

  nb::object Run(nb::handle output_names, nb::handle feeds) const {
    try {
      std::array<nb::object, kMostNodeOutputs> results;
      if (RunNode(feeds, results)) return Finish(output_names, results);
    } catch (...) {  // NOLINT(bugprone-empty-catch): ONNX Runtime will raise it.
    }
    return nb::none();
  }

 private:
  bool RunNode(nb::handle feeds, std::span<nb::object> results) const {
    if (!PyDict_CheckExact(feeds.ptr()) ||
        size_t(NB_DICT_GET_SIZE(feeds.ptr())) != inputs_.size()) {
      return false;
    }
    // The node's inputs, and after those the graph's.
    std::vector<ArrayContext::Argument> values(arguments_.size() + inputs_.size());
    const std::span fed = std::span(values).last(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const GraphInput& input = inputs_[i];
      fed[i] = {input.Accept(PyDict_GetItem(feeds.ptr(), input.name.ptr())), input.type};
      if (!fed[i].array.is_valid()) return false;
    }
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (const std::optional<size_t> position = arguments_[i]) values[i] = fed[*position];
    }
    const std::span arguments = std::span(values).first(arguments_.size());
    node_.kernel->Run(ArrayContext(arguments, node_.outputs, results, pool_));
    return true;
  }

  nb::object Finish(nb::handle names, std::span<const nb::object> results) const {
    if (!names.is_none() && !PyList_CheckExact(names.ptr())) return nb::none();
    const size_t named = names.is_none() ? 0 : nb::len(names);
    const size_t count = named ? named : outputs_.size();
    nb::object list = Checked(PyList_New(Py_ssize_t(count)));
    for (size_t i = 0; i < count; ++i) {
      const GraphOutput& output =
          outputs_[named ? nb::cast<size_t>(output_positions_[nb::object(names[i])]) : i];
      nb::object value = results[output.node_output];
      for (const nb::object& step : output.steps) {
        value = Checked(
            CallOrSleepAtExit(PyObject_CallFunctionObjArgs, step.ptr(), value.ptr(), nullptr));
      }
      NB_LIST_SET_ITEM(list.ptr(), i, value.release().ptr());
    }
    return list;
  }

  CreatedKernel node_;
  std::vector<GraphInput> inputs_;
  std::vector<std::optional<size_t>> arguments_;
  std::vector<GraphOutput> outputs_;
  nb::dict output_positions_;
  PoolExecutor pool_;
};

// Turns a float32 matrix into a dictionary for each row.
struct ZipMap {
  // Each key with its column, in the order in which a dictionary is to list them.
  std::vector<std::pair<nb::object, size_t>> entries;

  nb::object Run(nb::handle scores) const {
    PyArrayObject* matrix = AsArray(scores);
    const size_t width = entries.size();
    Require(PyArray_CheckExact(scores.ptr()) && PyArray_TYPE(matrix) == NPY_FLOAT32 &&
                PyArray_ISCARRAY_RO(matrix) && PyArray_NDIM(matrix) == 2 &&
                size_t(PyArray_DIM(matrix, 1)) == width,
            "the scores are no float32 matrix with a column for each key");
    const npy_intp rows = PyArray_DIM(matrix, 0);
    const auto* numbers = static_cast<const float*>(PyArray_DATA(matrix));
    nb::object list = Checked(PyList_New(rows));
    for (npy_intp row = 0; row < rows; ++row, numbers += width) {
      nb::object dictionary = Checked(PyDict_New());
      for (const auto& [key, column] : entries) {
        const nb::object score = Checked(PyFloat_FromDouble(numbers[column]));
        if (PyDict_SetItem(dictionary.ptr(), key.ptr(), score.ptr()) != 0) throw nb::python_error();
      }
      NB_LIST_SET_ITEM(list.ptr(), row, dictionary.release().ptr());
    }
    return list;
  }
};

// The kernels that the operator library creates on this thread while `action` runs.
std::vector<CreatedKernel> KernelsCreatedBy(const nb::callable& action, const std::string& path) {
  const auto keep_log =
      reinterpret_cast<decltype(&OrtboostLogKernels)>(FindInLibrary(path, "OrtboostLogKernels"));
  Require(keep_log != nullptr, path, " is from another release of ortboost");

  std::vector<CreatedKernel> log;
  keep_log(&log);
  const auto stop = [keep_log](void*) { keep_log(nullptr); };
  const std::unique_ptr<void, decltype(stop)> stopper(&log, stop);
  action();
  return log;
}

}  // namespace

void BindShortcut(nb::module_& module) {
  using namespace nb::literals;
  if (_import_array() != 0) throw nb::python_error();
  nb::class_<CreatedKernel>(module, "Kernel").doc() = "A kernel of the operator library.";
  module.def("kernels_created_by", KernelsCreatedBy, "action"_a, "library"_a);
  nb::class_<ZipMap>(module, "ZipMap")
      .def(nb::init<decltype(ZipMap::entries)>())
      .def("run", &ZipMap::Run);
  nb::class_<Shortcut>(module, "Shortcut")
      .def(nb::init<CreatedKernel, const std::vector<Shortcut::InputTuple>&,
                    std::vector<std::optional<size_t>>, const std::vector<Shortcut::OutputTuple>&,
                    size_t>())
      .def("run", &Shortcut::Run, "output_names"_a.none(), "feeds"_a.none());
}

}  // namespace ortboost::python
