#include <algorithm>
#include <bit>

#include "simd/scratch.h"
#include "trees/kernels/head/steps.h"
#include "trees/predict/block_predictor.h"
#include "trees/predict/schedule.h"

namespace ortboost::trees {
namespace {

class PackedForest {
 public:
  PackedForest(const Forest& forest, bool input_is_float64, Method method)
      : leaves_(forest, input_is_float64),
        schedule_(forest.ComparesInFloat64(input_is_float64)
                      ? AnySchedule(std::in_place_index<1>, forest, leaves_, method)
                      : AnySchedule(std::in_place_index<0>, forest, leaves_, method)) {}
  PackedForest(const PackedForest&) = delete;  // The schedule refers to the leaves.

  size_t max_rows() const {
    const size_t most = std::visit([](const auto& plan) { return plan.max_rows(); }, schedule_);
    return RowsThatFit(leaves_.TotalsBytes(1), most);
  }

  double Cost(size_t rows) const {
    return std::visit([rows](const auto& schedule) { return schedule.Cost(rows); }, schedule_);
  }

  // Writes the totals, output after output, and returns where they end.
  double* Run(const Matrix& features, const double* starts, double* values,
              const Executor& executor) const {
    thread_local simd::Scratch scratch;
    void* memory = scratch.Reserve<std::byte>(leaves_.TotalsBytes(features.rows));
    const Totals totals = leaves_.Start(memory, features, starts);
    std::visit([&](const auto& schedule) { schedule.Run(features, totals, executor); }, schedule_);
    leaves_.Finish(totals, features.rows, values);
    return values + leaves_.outputs * features.rows;
  }

 private:
  using AnySchedule = std::variant<Schedule<float>, Schedule<double>>;

  LeafTable leaves_;
  AnySchedule schedule_;
};

class PackedPredictor final : public BlockPredictor {
 public:
  PackedPredictor(const Model& model, bool input_is_float64, Method method)
      : head_(model.head(), input_is_float64),
        widths_(model.widths()),
        margin_steps_(model.head().margin_steps),
        offsets_are_starts_(model.head().offsets_replace_start_values),
        max_rows_(RowsThatFit(widths_.widest * sizeof(double), SIZE_MAX)) {
    for (const Forest& forest : model.forests()) {
      forests_.push_back(std::make_unique<PackedForest>(forest, input_is_float64, method));
      max_rows_ = std::min(max_rows_, forests_.back()->max_rows());
    }
  }

  size_t max_rows() const override { return max_rows_; }

  double Cost(size_t rows) const override {
    double cost = 0;
    for (const auto& forest : forests_) cost += forest->Cost(rows);
    return cost;
  }

  void Predict(const Matrix& features, const Outputs& outputs, const Request& request,
               const Executor& executor) const override {
    thread_local simd::Scratch scratch;
    const size_t rows = features.rows, size = widths_.widest * rows;
    double* const memory = scratch.Reserve<double>(2 * size);
    double* totals = memory;
    for (const auto& forest : forests_) {
      totals =
          forest->Run(features, offsets_are_starts_ ? request.offsets : nullptr, totals, executor);
    }

    HeadBlock block{.values = memory,
                    .spare = memory + size,
                    .rows = rows,
                    .stride = rows,
                    .scores_are_float64 = outputs.score_type == DType::kFloat64,
                    .labels = outputs.labels,
                    .label_columns = widths_.labels};
    RunSteps(head_.view(), 0, margin_steps_, block);
    if (request.offsets && !offsets_are_starts_) AddOffsets(request.offsets, block);
    if (request.wants_margins) Write(block, widths_.margins, outputs);

    const bool wants_scores = outputs.scores && !request.wants_margins;
    const size_t steps_for_labels = outputs.labels ? head_.label_steps : 0;
    RunSteps(head_.view(), margin_steps_, wants_scores ? head_.steps.size() : steps_for_labels,
             block);
    if (wants_scores) Write(block, widths_.scores, outputs);
  }

 private:
  void AddOffsets(const double* offsets, const HeadBlock& block) const {
    for (size_t row = 0; row < block.rows; ++row) {
      for (size_t i = 0; i < widths_.margins; ++i) {
        block.values[i * block.stride + row] += offsets[row * widths_.margins + i];
      }
    }
  }

  static void Write(const HeadBlock& block, size_t width, const Outputs& outputs) {
    if (block.scores_are_float64) {
      WriteScores(block, width, static_cast<double*>(outputs.scores));
    } else {
      WriteScores(block, width, static_cast<float*>(outputs.scores));
    }
  }

  std::vector<std::unique_ptr<PackedForest>> forests_;
  PackedHead head_;
  HeadWidths widths_;
  size_t margin_steps_;
  bool offsets_are_starts_;
  size_t max_rows_;
};

}  // namespace

size_t RowsThatFit(size_t bytes_per_row, size_t most) {
  constexpr size_t kBlockBytes = 4 << 20;
  const size_t rows = kBlockBytes / bytes_per_row;
  // Totals are padded to 64 rows, unless there is only one.
  return std::min(most, rows < 64 ? 1 : std::bit_floor(rows));
}

std::unique_ptr<BlockPredictor> MakePackedPredictor(const Model& model, bool input_is_float64,
                                                    Method method) {
  return std::make_unique<PackedPredictor>(model, input_is_float64, method);
}

}  // namespace ortboost::trees
