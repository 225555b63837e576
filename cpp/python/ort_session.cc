#include "python/ort_session.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "ort/session.h"
#include "python/gil.h"

namespace nb = nanobind;

namespace ortboost::python {
namespace {

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::numpy>;

struct ElementType {
  DType onnx;
  nb::dlpack::dtype array;
};

constexpr nb::dlpack::dtype kHalf{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
constexpr std::array<ElementType, 12> kElementTypes{{
    {DType::kFloat32, nb::dtype<float>()},
    {DType::kFloat64, nb::dtype<double>()},
    {DType::kFloat16, kHalf},
    {DType::kBool, nb::dtype<bool>()},
    {DType{3}, nb::dtype<int8_t>()},
    {DType{5}, nb::dtype<int16_t>()},
    {DType::kInt32, nb::dtype<int32_t>()},
    {DType::kInt64, nb::dtype<int64_t>()},
    {DType::kUint8, nb::dtype<uint8_t>()},
    {DType{4}, nb::dtype<uint16_t>()},
    {DType{12}, nb::dtype<uint32_t>()},
    {DType{13}, nb::dtype<uint64_t>()},
}};

ort::Session::Input ToInput(const InputArray& array) {
  const auto* type = std::ranges::find(kElementTypes, array.dtype(), &ElementType::array);
  Require(type != kElementTypes.end(), "an input must hold real numbers or booleans");
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return {{type->onnx, shape, array.data()}, array.nbytes()};
}

OutputArray ToArray(const ort::Session::Output& output) {
  const TensorView& tensor = output.tensor;
  const auto* type = std::ranges::find(kElementTypes, tensor.type, &ElementType::onnx);
  Require(type != kElementTypes.end(), "an output must hold real numbers or booleans, got ",
          tensor.type);
  const std::vector<size_t> shape(tensor.shape.begin(), tensor.shape.end());
  const nb::capsule owner(new std::shared_ptr<void>(output.owner), [](void* held) noexcept {
    delete static_cast<std::shared_ptr<void>*>(held);
  });
  return {const_cast<void*>(tensor.data), shape.size(), shape.data(), owner, nullptr, type->array};
}

nb::list Run(const ort::Session& session, const std::vector<InputArray>& arrays) {
  std::vector<ort::Session::Input> inputs(arrays.size());
  std::ranges::transform(arrays, inputs.begin(), ToInput);
  std::vector<ort::Session::Output> outputs;
  {
    const ReleasedGil unlocked;
    outputs = session.Run(inputs);
  }
  nb::list results;
  for (const ort::Session::Output& output : outputs) {
    // A model may return one of its inputs, whose memory the result does not own.
    const bool borrowed = std::ranges::any_of(
        arrays, [&](const InputArray& array) { return array.data() == output.tensor.data; });
    results.append(borrowed ? ToArray(output).cast(nb::rv_policy::copy) : ToArray(output).cast());
  }
  return results;
}

}  // namespace

void BindOrtSession(nb::module_& module) {
  nb::class_<ort::Session>(module, "OrtSession")
      .def(
          "__init__",
          [](ort::Session* self, const std::string& runtime_library, const nb::bytes& model,
             const std::vector<std::string>& custom_libs) {
            new (self) ort::Session(runtime_library, {model.c_str(), model.size()}, custom_libs);
          },
          nb::arg("runtime_library"), nb::arg("model"), nb::arg("custom_libs"))
      .def("run", Run, nb::arg("inputs"));
}

}  // namespace ortboost::python
