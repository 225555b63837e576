// The GPU without ONNX Runtime. The caller's array library owns all memory, and names the stream.
#include "python/cuda.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/error.h"
#include "cuda/runtime.h"
#include "ort/operator_table.h"
#include "python/arrays.h"
#include "trees/predict/cuda_predictor.h"

namespace ortboost::python {
namespace {

void* Pointer(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class... Traits>
using DeviceArray = nb::ndarray<nb::device::cuda, Traits...>;

// With no stream, DLPack has the array's library make the default stream wait for it. Our work goes
// on that library's own stream, and -1 says that nothing has to wait.
template <class... Traits>
DeviceArray<Traits...> Borrow(nb::handle array) {
  DeviceArray<Traits...> borrowed;
  Require(
      nb::try_cast(array.attr("__dlpack__")(nb::arg("stream") = -1), borrowed, /*convert=*/false),
      "an array is not on a GPU, or does not have the type and layout that it needs there");
  return borrowed;
}

class DevicePredictor {
 public:
  DevicePredictor(const trees::Model& model, int input_type, int device)
      : input_type_(DType(input_type)), widths_(model.widths()) {
    const cuda::DeviceScope scope(device);
    predictor_ = trees::CudaPredictor::Create(model, input_type_);
  }

  size_t scratch_per_row() const { return predictor_->scratch_per_row(); }

  void Run(nb::handle x_array, nb::handle score_array, nb::handle label_array, bool wants_margins,
           nb::handle scratch_array, uintptr_t stream) const {
    const auto x = Borrow<nb::ro, nb::ndim<2>>(x_array);
    const auto scores = Borrow<nb::c_contig>(score_array);
    const auto scratch = Borrow<nb::c_contig>(scratch_array);
    DeviceArray<int64_t, nb::c_contig> labels;
    if (!label_array.is_none()) labels = Borrow<int64_t, nb::c_contig>(label_array);
    const size_t rows = x.shape(0);
    const DType score_type = TypeOf(scores.dtype());
    Require(TypeOf(x.dtype()) == input_type_, "the input must be ", input_type_);
    Require((score_type == DType::kFloat32 || score_type == DType::kFloat64) &&
                scores.size() == rows * (wants_margins ? widths_.margins : widths_.scores) &&
                (!labels.is_valid() || labels.size() == rows * widths_.labels) &&
                scratch.nbytes() >= rows * scratch_per_row(),
            "the outputs do not fit the input");
    const trees::Matrix input{x.data(), input_type_, rows, x.shape(1), x.stride(0), x.stride(1)};
    const trees::Outputs outputs{scores.data(), score_type, labels.data()};
    const cuda::DeviceScope scope(x.device_id());
    predictor_->Run(input, outputs, wants_margins, scratch.data(), Pointer(stream));
  }

 private:
  DType input_type_;
  trees::HeadWidths widths_;
  std::unique_ptr<trees::CudaPredictor> predictor_;
};

// One run of one CUDA operator, for tests and benchmarks. benchmarks/gpu/calls.py has the
// Python object that it asks.
class Call final : public NodeInfo, public RunContext, public CudaQueue {
 public:
  explicit Call(nb::object call) : call_(std::move(call)) {}

  void Run(const std::string& name, int output_type) const {
    static const std::vector<Operator> kOperators = ort::AllOperators();
    for (const Operator& op : kOperators) {
      if (op.create_cuda && op.name == name && op.outputs[0].type == DType(output_type)) {
        return op.create_cuda(*this)->Run(*this, *this);
      }
    }
    Fail("no CUDA operator ", name, " gives ", DType(output_type));
  }

 private:
  template <class T, class... Arguments>
  T Ask(const char* method, const Arguments&... arguments) const {
    return nb::cast<T>(call_.attr(method)(arguments...));
  }

  std::optional<int64_t> Int(const char* name) const override {
    return Ask<std::optional<int64_t>>("attribute", name);
  }
  std::optional<float> Float(const char* name) const override {
    return Ask<std::optional<float>>("attribute", name);
  }
  std::optional<std::string> String(const char* name) const override {
    return Ask<std::optional<std::string>>("attribute", name);
  }
  std::span<const int64_t> Ints(const char* name) const override {
    return lists_.emplace_back(Ask<std::vector<int64_t>>("attribute", name));
  }
  std::span<const float> Floats(const char*) const override { return {}; }
  std::optional<TensorView> Tensor(const char*) const override { return std::nullopt; }

  size_t InputCount() const override { return Ask<size_t>("input_count"); }
  size_t OutputCount() const override { return Ask<size_t>("output_count"); }
  DType InputType(size_t index) const override { return DType(Ask<int>("input_type", index)); }
  std::optional<TensorView> ConstantInput(size_t index) const override { return Input(index); }
  TensorView Input(size_t index) const override {
    const auto sizes = Ask<std::vector<int64_t>>("input_shape", index);
    return {InputType(index), Shape(sizes.begin(), sizes.end()),
            Pointer(Ask<uintptr_t>("input_address", index))};
  }
  void* AllocateOutput(size_t index, const Shape& shape) const override {
    return Pointer(Ask<uintptr_t>("allocate_output", index, std::vector<int64_t>(shape)));
  }
  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override {
    SerialExecutor().ParallelFor(count, task);
  }

  void* stream() const override { return Pointer(Ask<uintptr_t>("stream")); }
  void* Scratch(size_t bytes) const override { return Pointer(Ask<uintptr_t>("scratch", bytes)); }

  nb::object call_;
  mutable std::vector<std::vector<int64_t>> lists_;
};

}  // namespace

void BindCuda(nb::module_& module) {
  module.def("is_built_with_cuda", cuda::IsBuilt);
  module.def("require_every_gpu_supported", cuda::RequireEveryGpuSupported);
  module.def("gpu_name", cuda::DeviceName);
  module.def("run_cuda_operator", [](const std::string& name, int output_type, nb::object call) {
    Call(std::move(call)).Run(name, output_type);
  });
  nb::class_<DevicePredictor>(module, "CudaPredictor")
      .def(nb::init<const trees::Model&, int, int>())
      .def_prop_ro("scratch_per_row", &DevicePredictor::scratch_per_row)
      .def("run", &DevicePredictor::Run, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg());
}

}  // namespace ortboost::python
