#include "trees/predict/predictor.h"

#include "core/error.h"
#include "trees/encode/encoder.h"
#include "trees/predict/block_predictor.h"
#include "trees/predict/division.h"

namespace ortboost::trees {

void RequireInputType(const Model& model, DType input_type) {
  Require(input_type == DType::kFloat32 || input_type == DType::kFloat64 ||
              input_type == DType::kInt32 || input_type == DType::kInt64,
          "the input must be float32, float64, int32 or int64, not ", input_type);
  Require(!model.NeedsFloat64Input() || input_type == DType::kFloat64,
          "the forest holds float64 numbers, so the input must be float64, not ", input_type);
}

void RequireColumns(size_t features, size_t columns) {
  Require(columns >= features, "the trees read ", features, " columns, but the input has ",
          columns);
}

Predictor::Predictor(const Model& model, DType input_type, Method method)
    : widths_(model.widths()),
      column_count_(model.column_count()),
      matrix_holds_features_(model.columns().MatrixHoldsFeatures()) {
  RequireInputType(model, input_type);
  const bool is_float64 = input_type == DType::kFloat64 && model.KeepsFloat64Input();
  encoder_ = std::make_unique<Encoder>(model, is_float64 ? DType::kFloat64 : DType::kFloat32);
  blocks_ = MakeWithStages(model, is_float64, [method](const Model& part, bool takes_float64) {
    return method == Method::kOracle ? MakeOracle(part, takes_float64)
                                     : MakePackedPredictor(part, takes_float64, method);
  });
}

Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

void Predictor::Run(const Matrix& input, const Outputs& outputs, const Executor& executor,
                    const Request& request) const {
  RequireColumns(column_count_, input.columns);
  if (input.rows == 0) return;
  if (!matrix_holds_features_) {
    const std::vector<ColumnView> columns = ColumnsOf(input);
    return Run(Table{columns, input.rows, /*is_bare_matrix=*/true}, outputs, executor, request);
  }
  const auto features_of = [&](size_t first, size_t rows) { return input.Rows(first, rows); };
  RunInBlocks(input.rows, blocks_->max_rows(), features_of, outputs, executor, request);
}

void Predictor::Run(const Table& input, const Outputs& outputs, const Executor& executor,
                    const Request& request) const {
  RequireColumns(column_count_, input.columns.size());
  if (input.rows == 0) return;
  const Encoder::Run encoding(*encoder_, input);
  const auto features_of = [&](size_t first, size_t rows) {
    return encoding.Features(first, rows);
  };
  const size_t max_block_rows = RowsThatFit(encoder_->bytes_per_row(), blocks_->max_rows());
  RunInBlocks(input.rows, max_block_rows, features_of, outputs, executor, request);
}

template <class FeaturesOf>
void Predictor::RunInBlocks(size_t rows, size_t max_block_rows, FeaturesOf features_of,
                            const Outputs& outputs, const Executor& executor,
                            const Request& request) const {
  const Division division = Divide(*blocks_, rows, max_block_rows, *threads_seen_);
  const SerialExecutor serial;
  const CountingExecutor threads(executor, *threads_seen_);
  const Executor& for_trees =
      division.shares_trees ? static_cast<const Executor&>(threads) : serial;
  ParallelBlocks(threads, rows, division.block_rows, [&](size_t first, size_t end) {
    const auto [block_outputs, block_request] = FromRow(first, outputs, request, widths_);
    blocks_->Predict(features_of(first, end - first), block_outputs, block_request, for_trees);
  });
}

}  // namespace ortboost::trees
