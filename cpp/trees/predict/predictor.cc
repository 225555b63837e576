#include "trees/predict/predictor.h"

#include "core/error.h"
#include "simd/scratch.h"
#include "trees/predict/oracle.h"
#include "trees/predict/schedule.h"

namespace ortboost::trees {
namespace {

class OraclePredictor final : public Predictor {
 public:
  explicit OraclePredictor(const Forest& forest) : Predictor(forest), forest_(forest) {}

 private:
  void Predict(const Matrix& input, const Outputs& outputs, const Executor&) const override {
    PredictPlainly(forest_, input, outputs);
  }

  Forest forest_;
};

template <class Real>
class PackedPredictor final : public Predictor {
 public:
  PackedPredictor(const Forest& forest, Method method)
      : Predictor(forest), finisher_(forest), leaves_(forest), schedule_(forest, leaves_, method) {
    // Totals should stay in the cache while every tree passes over them.
    constexpr size_t kTotalsBytes = 4 << 20;
    const size_t rows = kTotalsBytes / (leaves_.width * sizeof(Real));
    max_block_rows_ = std::min(schedule_.max_rows(), rows < 64 ? 1 : std::bit_floor(rows));
  }

 private:
  void PredictBlock(const Matrix& block, size_t first_row, const Outputs& outputs) const {
    thread_local simd::Scratch scratch;
    const Totals<Real> totals =
        leaves_.Clear(scratch.Reserve<Real>(leaves_.TotalsSize(block.rows)), block.rows);
    schedule_.Run(block, totals);
    finisher_.Finish(totals, first_row, block.rows, outputs);
  }

  void Predict(const Matrix& input, const Outputs& outputs,
               const Executor& executor) const override {
    // Larger blocks are cheaper, but the pool needs enough of them to keep its threads level.
    size_t block_rows = max_block_rows_;
    while (block_rows > kSweepRows && input.rows < 8 * block_rows) block_rows /= 2;
    if (input.rows <= block_rows) return PredictBlock(input, 0, outputs);
    executor.ParallelFor((input.rows + block_rows - 1) / block_rows, [&](size_t block) {
      const size_t first = block * block_rows;
      PredictBlock(input.Rows(first, std::min(block_rows, input.rows - first)), first, outputs);
    });
  }

  Finisher finisher_;
  LeafTable<Real> leaves_;
  Schedule<Real> schedule_;
  size_t max_block_rows_;
};

}  // namespace

void RequireInputType(const Forest& forest, DType input_type) {
  Require(input_type == DType::kFloat32 || input_type == DType::kFloat64 ||
              input_type == DType::kInt32 || input_type == DType::kInt64,
          "the input must be float32, float64, int32 or int64, not ", input_type);
  Require(!forest.is_double || input_type == DType::kFloat64,
          "the forest holds float64 numbers, so the input must be float64, not ", input_type);
}

void RequireColumns(size_t features, size_t columns) {
  Require(columns >= features, "the trees read ", features, " columns, but the input has ",
          columns);
}

std::unique_ptr<Predictor> Predictor::Create(const Forest& forest, DType input_type,
                                             Method method) {
  RequireInputType(forest, input_type);
  if (method == Method::kOracle) return std::make_unique<OraclePredictor>(forest);
  if (input_type == DType::kFloat64)
    return std::make_unique<PackedPredictor<double>>(forest, method);
  return std::make_unique<PackedPredictor<float>>(forest, method);
}

void Predictor::Run(const Matrix& input, const Outputs& outputs, const Executor& executor) const {
  RequireColumns(features_, input.columns);
  if (input.rows > 0) Predict(input, outputs, executor);
}

}  // namespace ortboost::trees
