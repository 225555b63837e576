#include "trees/predict/predictor.h"

#include <array>
#include <tuple>

#include "core/error.h"
#include "python/buffer.h"
#include "python/columns.h"
#include "python/gil.h"
#include "python/thread_pool.h"
#include "python/trees.h"
#include "trees/predict/sparse_predictor.h"

namespace ortboost::python {
namespace {

using trees::ChunkedColumn;
using trees::ChunkedTable;

// The arrays that a call writes to and its offsets, checked against its number of rows. Each may be
// None.
class PredictCall {
 public:
  PredictCall(size_t rows, const trees::HeadWidths& widths, nb::handle scores, nb::handle labels,
              bool wants_margins, nb::handle offsets)
      : scores_(scores, kOutput), labels_(labels, kOutput), offsets_(offsets, kContiguous) {
    const auto data_of = [rows](nb::handle array, const Buffer& buffer, DType type, size_t width) {
      if (array.is_none()) return static_cast<void*>(nullptr);
      Require(buffer.Type() == type && size_t(buffer.view.len) == rows * width * SizeOf(type),
              "the outputs do not fit the input");
      return buffer.view.buf;
    };
    const DType score_type = scores_.Type() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
    outputs = {data_of(scores, scores_, score_type, wants_margins ? widths.margins : widths.scores),
               score_type,
               static_cast<int64_t*>(data_of(labels, labels_, DType::kInt64, widths.labels))};
    request = {wants_margins && !scores.is_none(),
               static_cast<double*>(data_of(offsets, offsets_, DType::kFloat64, widths.margins))};
  }

  trees::Outputs outputs;
  trees::Request request;

 private:
  static constexpr int kContiguous = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT;
  static constexpr int kOutput = kContiguous | PyBUF_WRITABLE;

  Buffer scores_, labels_, offsets_;
};

class DensePredictor {
 public:
  DensePredictor(const trees::Model& model, int input_type, trees::Method method, size_t threads)
      : takes_only_float64_(DType(input_type) == DType::kFloat64 && model.KeepsFloat64Input()),
        predictor_(model, DType(input_type), method),
        pool_(threads) {}

  // `x` is a Table or a NumPy matrix.
  void Run(nb::handle x, nb::handle scores, nb::handle labels, bool wants_margins,
           nb::handle offsets) const {
    if (nb::isinstance<ChunkedTable>(x)) {
      const auto& table = nb::cast<const ChunkedTable&>(x);
      return RunOnTable(table, {table.rows(), widths(), scores, labels, wants_margins, offsets});
    }
    const Buffer buffer(x, PyBUF_RECORDS_RO);
    const trees::Matrix matrix = buffer.AsMatrix();
    Require(matrix.type == DType::kFloat64 || !takes_only_float64_, "the input must be float64");
    const PredictCall call(matrix.rows, widths(), scores, labels, wants_margins, offsets);
    const ReleasedGil unlocked;
    predictor_.Run(matrix, call.outputs, pool_, call.request);
  }

 private:
  const trees::HeadWidths& widths() const { return predictor_.widths(); }

  void RunOnTable(const ChunkedTable& table, const PredictCall& call) const {
    const auto run_part = [&](size_t index, const Executor& executor) {
      const trees::Table part = table.Part(index);
      const auto [outputs, request] = FromRow(part.first_row, call.outputs, call.request, widths());
      predictor_.Run(part, outputs, executor, request);
    };
    const ReleasedGil unlocked;
    // The threads share out the blocks of a large part. Small parts are shared out whole.
    constexpr size_t kLargePartRows = 8192;
    if (table.part_count() > 1 && table.rows() < kLargePartRows * table.part_count()) {
      pool_.ParallelFor(table.part_count(), [&](size_t i) { run_part(i, SerialExecutor()); });
    } else {
      for (size_t i = 0; i < table.part_count(); ++i) run_part(i, pool_);
    }
  }

  bool takes_only_float64_;
  trees::Predictor predictor_;
  PoolExecutor pool_;
};

// The three arrays of a CSR matrix.
class SparseMatrix {
 public:
  SparseMatrix(nb::handle starts, nb::handle columns, nb::handle values, double absent)
      : arrays_{ReadColumn(starts), ReadColumn(columns), ReadColumn(values)} {
    const auto& [starts_chunk, columns_chunk, values_chunk] =
        std::tie(arrays_[0].chunks[0], arrays_[1].chunks[0], arrays_[2].chunks[0]);
    Require(values_chunk.cells.type < trees::CellType::kBit,
            "a sparse matrix must hold real numbers");
    Require(starts_chunk.rows > 0 && columns_chunk.rows == values_chunk.rows,
            "the sparse matrix is damaged: its arrays do not fit each other");
    rows_ = {starts_chunk.cells,    columns_chunk.cells, values_chunk.cells,
             starts_chunk.rows - 1, values_chunk.rows,   absent};
  }

  const trees::SparseRows& rows() const { return rows_; }

 private:
  std::array<ChunkedColumn, 3> arrays_;
  trees::SparseRows rows_{};
};

class SparsePredictor {
 public:
  SparsePredictor(const trees::Model& model, int input_type, size_t threads)
      : predictor_(model, DType(input_type)), pool_(threads) {}

  void Run(const SparseMatrix& x, nb::handle scores, nb::handle labels, bool wants_margins,
           nb::handle offsets) const {
    const PredictCall call(x.rows().rows, predictor_.widths(), scores, labels, wants_margins,
                           offsets);
    const ReleasedGil unlocked;
    predictor_.Run(x.rows(), call.outputs, pool_, call.request);
  }

 private:
  trees::SparsePredictor predictor_;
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
      .value("WALK_IN_PLACE", Method::kWalkInPlace);
  nb::class_<DensePredictor>(module, "Predictor")
      .def(nb::init<const trees::Model&, int, Method, size_t>(), "model"_a, "input_type"_a,
           "method"_a = Method::kAutomatic, "threads"_a = 1)
      .def("run", &DensePredictor::Run, "x"_a, "scores"_a.none(), "labels"_a.none(),
           "wants_margins"_a = false, "offsets"_a = nb::none());

  nb::class_<SparseMatrix>(module, "SparseMatrix")
      .def(nb::init<nb::handle, nb::handle, nb::handle, double>())
      .def("__len__", [](const SparseMatrix& matrix) { return matrix.rows().rows; });
  nb::class_<SparsePredictor>(module, "SparsePredictor")
      .def(nb::init<const trees::Model&, int, size_t>(), "model"_a, "input_type"_a, "threads"_a = 1)
      .def("run", &SparsePredictor::Run, "x"_a, "scores"_a.none(), "labels"_a.none(),
           "wants_margins"_a = false, "offsets"_a = nb::none());

  const nb::module_ os = nb::module_::import_("os");
  if (nb::hasattr(os, "register_at_fork")) {  // Windows has no fork.
    os.attr("register_at_fork")("after_in_child"_a = nb::cpp_function(AbandonPool));
  }
}

}  // namespace ortboost::python
