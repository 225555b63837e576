#include "trees/explain/explainer.h"

#include "core/error.h"
#include "trees/explain/kernels.h"
#include "trees/explain/planner.h"
#include "trees/predict/predictor.h"

namespace ortboost::trees {

Explainer::Explainer(const Model& model, DType input_type, size_t plan_bytes)
    : input_is_float64_(input_type == DType::kFloat64 && model.KeepsFloat64Input()),
      matrix_holds_features_(model.columns().MatrixHoldsFeatures()),
      columns_(model.column_count()),
      plan_bytes_(plan_bytes) {
  RequireShapValues(model);
  encoder_ =
      std::make_unique<Encoder>(model, input_is_float64_ ? DType::kFloat64 : DType::kFloat32);
  if (!model.stages().empty()) {
    stages_.emplace(model, input_is_float64_, [](const Model& stage, bool takes_float64) {
      return MakePackedPredictor(stage, takes_float64, Method::kAutomatic);
    });
  }
  Planner planner(model, PlansTakeFloat64());
  outputs_ = planner.outputs();
  plan_columns_ = planner.columns();
  kept_plans_ = planner.PlanPart(0, plan_bytes);
  if (kept_plans_.size() < outputs_) model_ = model;
}

void Explainer::Run(const Matrix& input, void* values, DType type, const Executor& executor) const {
  RequireColumns(columns_, input.columns);
  if (input.rows == 0) return;
  if (!matrix_holds_features_) {
    const std::vector<ColumnView> columns = ColumnsOf(input);
    return Run(Table{columns, input.rows, /*is_bare_matrix=*/true}, values, type, executor);
  }
  Require(input.type == DType::kFloat64 || !input_is_float64_, "the input must be float64");
  const auto features_of = [&](size_t first, size_t rows) { return input.Rows(first, rows); };
  RunInParts(input.rows, features_of, values, type, executor);
}

void Explainer::Run(const Table& input, void* values, DType type, const Executor& executor) const {
  RequireColumns(columns_, input.columns.size());
  if (input.rows == 0) return;
  const Encoder::Run encoding(*encoder_, input);
  const auto features_of = [&](size_t first, size_t rows) {
    return encoding.Features(first, rows);
  };
  RunInParts(input.rows, features_of, values, type, executor);
}

void Explainer::RunInParts(size_t rows, const FeaturesOf& features_of, void* values, DType type,
                           const Executor& executor) const {
  const ShapValues all{values, type, outputs_, columns_};
  const size_t block_rows = std::min(kBlockRows, stages_ ? stages_->max_rows() : kBlockRows);
  size_t done = 0;
  const auto run = [&](const std::vector<OutputPlan>& plans) {
    ParallelBlocks(executor, rows, block_rows, [&](size_t first, size_t end) {
      const Matrix features = features_of(first, end - first);
      ExplainBlock(plans, plan_columns_, stages_ ? stages_->Extend(features) : features,
                   all.From(first, done));
    });
    done += plans.size();
  };
  run(kept_plans_);
  if (!model_) return;
  Planner planner(*model_, PlansTakeFloat64());
  while (done < outputs_) run(planner.PlanPart(done, plan_bytes_));
}

}  // namespace ortboost::trees
