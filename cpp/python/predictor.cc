#include "trees/predict/predictor.h"

#include <nanobind/stl/optional.h>

#include <atomic>
#include <future>

#include "core/error.h"
#include "python/arrays.h"
#include "python/trees.h"

namespace ortboost::python {
namespace {

// Outside ONNX Runtime there is no pool, so a call that asks for threads starts its own.
class SpawningExecutor final : public Executor {
 public:
  explicit SpawningExecutor(size_t threads) : threads_(threads) {}

  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override {
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < count; i = next++) task(i);
    };
    std::vector<std::future<void>> others;
    for (size_t i = 1; i < std::min(threads_, count); ++i) {
      others.push_back(std::async(std::launch::async, work));
    }
    work();
    for (std::future<void>& other : others) other.get();
  }

 private:
  size_t threads_;
};

class ArrayPredictor {
 public:
  ArrayPredictor(const trees::Forest& forest, int input_type, trees::Method method)
      : input_type_(DType(input_type)),
        has_labels_(!forest.labels.empty()),
        predictor_(trees::Predictor::Create(forest, input_type_, method)) {}

  void Run(const nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>& x,
           const nb::ndarray<nb::ndim<2>, nb::c_contig, nb::device::cpu>& scores,
           const std::optional<nb::ndarray<int64_t, nb::ndim<1>, nb::c_contig>>& labels,
           size_t threads) const {
    const DType score_type = TypeOf(scores.dtype());
    Require(TypeOf(x.dtype()) == input_type_, "the input must be ", input_type_);
    Require((score_type == DType::kFloat32 || score_type == DType::kFloat64) &&
                scores.shape(0) == x.shape(0) && scores.shape(1) == predictor_->score_columns() &&
                (labels ? labels->shape(0) == x.shape(0) : !has_labels_),
            "the outputs do not fit the input");
    const trees::Matrix input{x.data(),   input_type_, x.shape(0),
                              x.shape(1), x.stride(0), x.stride(1)};
    const trees::Outputs outputs{scores.data(), score_type, labels ? labels->data() : nullptr};
    const nb::gil_scoped_release unlocked;
    predictor_->Run(input, outputs, SpawningExecutor(threads));
  }

 private:
  DType input_type_;
  bool has_labels_;
  std::unique_ptr<trees::Predictor> predictor_;
};

}  // namespace

void BindPredictor(nb::module_& module) {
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
      .def(nb::init<const trees::Forest&, int, Method>())
      .def("run", &ArrayPredictor::Run, nb::arg().noconvert(), nb::arg().noconvert(),
           nb::arg().noconvert().none(), nb::arg());
}

}  // namespace ortboost::python
