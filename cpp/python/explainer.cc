#include "trees/explain/explainer.h"

#include <nanobind/stl/pair.h>

#include "python/buffer.h"
#include "python/gil.h"
#include "python/thread_pool.h"
#include "python/trees.h"
#include "trees/encode/chunked_table.h"
#include "trees/explain/explained_sums.h"
#include "trees/explain/leaves.h"

namespace ortboost::python {
namespace {

class PooledExplainer {
 public:
  PooledExplainer(const trees::Model& model, int input_type, size_t threads)
      : explainer_(model, DType(input_type)), pool_(threads) {}

  // The shape of one row's values.
  std::pair<size_t, size_t> row_shape() const {
    return {explainer_.outputs(), explainer_.columns() + 1};
  }

  // `x` is a Table or a NumPy matrix.
  void Run(nb::handle x, nb::handle values) const {
    const Buffer out(values, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE);
    const DType type = out.Type() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
    const size_t row_bytes = row_shape().first * row_shape().second * SizeOf(type);
    const auto require_room = [&](size_t rows) {
      Require(out.Type() == type && size_t(out.view.len) == rows * row_bytes,
              "the output does not fit the input");
    };
    if (nb::isinstance<trees::ChunkedTable>(x)) {
      const auto& table = nb::cast<const trees::ChunkedTable&>(x);
      require_room(table.rows());
      const ReleasedGil unlocked;
      for (size_t i = 0; i < table.part_count(); ++i) {
        const trees::Table part = table.Part(i);
        void* const start = static_cast<std::byte*>(out.view.buf) + part.first_row * row_bytes;
        explainer_.Run(part, start, type, pool_);
      }
      return;
    }
    const Buffer buffer(x, PyBUF_RECORDS_RO);
    const trees::Matrix matrix = buffer.AsMatrix();
    require_room(matrix.rows);
    const ReleasedGil unlocked;
    explainer_.Run(matrix, out.view.buf, type, pool_);
  }

 private:
  trees::Explainer explainer_;
  PoolExecutor pool_;
};

size_t CountExplainedOutputs(const trees::Model& model) {
  trees::RequireShapValues(model);
  return trees::FindExplainedSums(model).size();
}

}  // namespace

void BindExplainer(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<PooledExplainer>(module, "Explainer")
      .def(nb::init<const trees::Model&, int, size_t>(), "model"_a, "input_type"_a, "threads"_a = 1,
           nb::call_guard<ReleasedGil>())
      .def_prop_ro("row_shape", &PooledExplainer::row_shape)
      .def("run", &PooledExplainer::Run, "x"_a, "values"_a);
  module.def("count_explained_outputs", CountExplainedOutputs);
  module.def("leaf_model", trees::MakeLeafModel);
  module.def("coverage_model", trees::MakeCoverageModel);
}

}  // namespace ortboost::python
