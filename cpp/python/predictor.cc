#include "trees/predict/predictor.h"

#include <nanobind/stl/optional.h>

#include "core/error.h"
#include "python/arrays.h"
#include "python/thread_pool.h"
#include "python/trees.h"

namespace ortboost::python {
namespace {

template <class... Traits>
using OptionalArray = std::optional<nb::ndarray<nb::c_contig, nb::device::cpu, Traits...>>;

class ArrayPredictor {
 public:
  ArrayPredictor(const trees::Model& model, int input_type, trees::Method method, size_t threads)
      : input_type_(DType(input_type)), predictor_(model, input_type_, method), pool_(threads) {}

  void Run(const nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>& x,
           const OptionalArray<>& scores, const OptionalArray<int64_t>& labels, bool wants_margins,
           const OptionalArray<const double>& offsets) const {
    Require(TypeOf(x.dtype()) == input_type_, "the input must be ", input_type_);
    const size_t rows = x.shape(0);
    const trees::HeadWidths& widths = predictor_.widths();
    const auto data_of = [rows](const auto& array, size_t width) {
      Require(!array || array->size() == rows * width, "the outputs do not fit the input");
      return array ? array->data() : nullptr;
    };
    const DType score_type = scores ? TypeOf(scores->dtype()) : DType::kFloat32;
    Require(score_type == DType::kFloat32 || score_type == DType::kFloat64,
            "the scores must be float32 or float64");
    const trees::Matrix input{x.data(), input_type_, rows, x.shape(1), x.stride(0), x.stride(1)};
    const trees::Outputs outputs{data_of(scores, wants_margins ? widths.margins : widths.scores),
                                 score_type, data_of(labels, widths.labels)};
    const trees::Request request{wants_margins && scores, data_of(offsets, widths.margins)};
    const nb::gil_scoped_release unlocked;
    predictor_.Run(input, outputs, pool_, request);
  }

 private:
  DType input_type_;
  trees::Predictor predictor_;
  PoolExecutor pool_;
};

}  // namespace

void BindPredictor(nb::module_& module) {
  using namespace nb::literals;
  using trees::Method;
  nb::enum_<Method>(module, "Method")
      .value("AUTOMATIC", Method::kAutomatic)
      .value("ORACLE", Method::kOracle)
      .value("SCAN", Method::kScan)
      .value("SWEEP", Method::kSweep)
      .value("WALK_BY_ROW", Method::kWalkByRow)
      .value("WALK_BY_TREE", Method::kWalkByTree)
      .value("WALK_BY_ROW_UNCONVERTED", Method::kWalkByRowUnconverted)
      .value("WALK_BY_TREE_UNCONVERTED", Method::kWalkByTreeUnconverted);
  nb::class_<ArrayPredictor>(module, "Predictor")
      .def(nb::init<const trees::Model&, int, Method, size_t>(), "model"_a, "input_type"_a,
           "method"_a = Method::kAutomatic, "threads"_a = 1)
      .def("run", &ArrayPredictor::Run, "x"_a.noconvert(), "scores"_a.noconvert().none(),
           "labels"_a.noconvert().none(), "wants_margins"_a = false,
           "offsets"_a.noconvert() = nb::none());

  const nb::module_ os = nb::module_::import_("os");
  if (nb::hasattr(os, "register_at_fork")) {  // Windows has no fork.
    os.attr("register_at_fork")("after_in_child"_a = nb::cpp_function(AbandonPool));
  }
}

}  // namespace ortboost::python
