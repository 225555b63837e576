#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "trees/predict/block_predictor.h"

namespace ortboost::trees {
namespace {

// Widening a float32 to double changes no comparison.
bool Holds(const Forest& forest, const Split& split, double x) {
  if (std::isnan(x)) return split.missing_is_true || split.mode == Mode::kNeq;
  switch (split.mode) {
    case Mode::kLeq:
      return x <= split.threshold;
    case Mode::kLt:
      return x < split.threshold;
    case Mode::kGte:
      return x >= split.threshold;
    case Mode::kGt:
      return x > split.threshold;
    case Mode::kEq:
      return x == split.threshold;
    case Mode::kNeq:
      return x != split.threshold;
    case Mode::kMember:
      return std::ranges::binary_search(forest.SetOf(split), x);
    case Mode::kRanges:
      break;
  }
  const std::span<const double> bounds = forest.SetOf(split);
  return (std::ranges::lower_bound(bounds, x) - bounds.begin()) % 2 == 1;
}

template <class FeatureAt>
double WeightOf(const Forest& forest, uint32_t leaf, const Vote& vote, FeatureAt feature_at) {
  double weight = vote.weight;
  if (forest.linear.empty()) return weight;
  for (const auto& [feature, coefficient] : forest.linear.terms[leaf]) {
    if (std::isnan(feature_at(feature))) return forest.linear.fallbacks[leaf];
    weight += coefficient * feature_at(feature);
  }
  return weight;
}

// Appends the forest's totals to `row`. `starts` is null if the sums start at zero.
template <class Sum, class FeatureAt>
void WalkTrees(const Forest& forest, FeatureAt feature_at, const double* starts,
               std::vector<double>& row) {
  const bool sums = forest.aggregate == Aggregate::kSum;
  std::vector<Sum> totals(forest.outputs, sums ? 0 : NAN);
  for (size_t i = 0; starts && i < totals.size(); ++i) totals[i] += static_cast<Sum>(starts[i]);
  for (NodeRef node : forest.roots) {
    while (!IsLeaf(node)) {
      const Split& split = forest.splits[node];
      node = Holds(forest, split, feature_at(split.feature)) ? split.if_true : split.if_false;
    }
    for (const Vote& vote : forest.leaves[LeafIndex(node)]) {
      const auto weight = static_cast<Sum>(WeightOf(forest, LeafIndex(node), vote, feature_at));
      Sum& total = totals[vote.output];
      if (sums) {
        total += weight;
      } else if (!(forest.aggregate == Aggregate::kMin ? total <= weight : total >= weight)) {
        total = weight;
      }
    }
  }
  for (const Sum total : totals) row.push_back(!sums && std::isnan(total) ? 0 : total);
}

double Interpolate(std::span<const double> numbers, double x) {
  const std::span xs = numbers.first(numbers.size() / 2), ys = numbers.last(numbers.size() / 2);
  if (std::isnan(x)) return x;
  const size_t right = std::ranges::upper_bound(xs, x) - xs.begin();
  if (right == 0 || right == xs.size()) return right == 0 ? ys.front() : ys.back();
  const size_t left = right - 1;
  return ys[left] + (ys[right] - ys[left]) / (xs[right] - xs[left]) * (x - xs[left]);
}

// ONNX Runtime's approximation of the inverse error function, in float32 as it is there.
float PlainProbit(float probability) {
  const float x = probability * 2 - 1;
  const auto log = static_cast<float>(std::log(double{(1 - x) * (1 + x)}));
  const float v = 2 / (std::numbers::pi_v<float> * 0.147F) + 0.5F * log;
  return 1.41421356F * std::copysign(std::sqrt(std::sqrt(v * v - 1 / 0.147F * log) - v), x);
}

// The new value at position i of the range, for a step that changes each value by itself.
template <class Real>
double MapValue(const Step& step, size_t i, Real v) {
  const auto number = [&](size_t at) { return Real(step.numbers[at % step.numbers.size()]); };
  switch (step.operation) {
      // clang-format off
    case Operation::kAdd: return v + number(i);
    case Operation::kMultiply: return v * number(i);
    case Operation::kDivide: return v / number(i);
    case Operation::kClip: return std::min(std::max(v, number(0)), number(1));
    case Operation::kExp: return std::exp(v);
    case Operation::kLog: return std::log(v);
    case Operation::kSigmoid: return 1 / (1 + std::exp(-v));
    case Operation::kSoftplus: return v > 40 ? v : std::log1p(std::exp(double{v}));
    case Operation::kSignedSquare: return std::copysign(v * v, v);
    case Operation::kIsPositive: return v > 0;
    case Operation::kProbit: return PlainProbit(static_cast<float>(v));
    default: return Interpolate(step.numbers, v);
      // clang-format on
  }
}

template <class Real>
void Softmax(std::vector<Real>& values, bool skips_zeros) {
  const Real largest = std::ranges::max(values);
  Real sum = 0;
  for (Real& value : values) {
    if (skips_zeros && std::abs(value) <= Real(1e-7F)) {
      value *= std::exp(-std::max(largest, Real{0}));
    } else {
      sum += value = std::exp(value - largest);
    }
  }
  for (Real& value : values) value /= sum;
}

// Sorts the values, and returns the position that each had.
template <class Real>
std::vector<size_t> Sort(std::vector<Real>& values) {
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  const std::vector<Real> unsorted = values;
  std::ranges::stable_sort(order, [&](size_t a, size_t b) {
    return unsorted[a] < unsorted[b] || (std::isnan(unsorted[b]) && !std::isnan(unsorted[a]));
  });
  for (size_t i = 0; i < order.size(); ++i) values[i] = unsorted[order[i]];
  return order;
}

template <class Real>
void WeightedMedian(const Step& step, std::vector<Real>& values) {
  std::vector<Real> running;
  for (const size_t i : Sort(values)) {
    running.push_back((running.empty() ? 0 : running.back()) + Real(step.numbers[i]));
  }
  size_t median = 0;
  while (median + 1 < values.size() && running[median] < running.back() / 2) ++median;
  values[0] = values[median];
}

template <class Real>
std::vector<double> Combine(const Step& step, const std::vector<double>& row) {
  std::vector<Real> sums(step.numbers.begin(), step.numbers.begin() + step.count);
  for (size_t i = 0; 2 * i < step.integers.size(); ++i) {
    const auto weight = Real(step.numbers[step.count + i]);
    sums[step.integers[2 * i]] += weight * Real(row[step.integers[2 * i + 1]]);
  }
  return {sums.begin(), sums.end()};
}

template <class Real>
void RunStep(const Step& step, std::vector<double>& row, std::vector<int64_t>& labels) {
  using enum Operation;
  if (step.operation == kCombine) {
    row = Combine<Real>(step, row);
    return;
  }
  const auto first = row.begin() + step.first;
  std::vector<Real> values(first, first + step.count);
  const size_t largest = std::ranges::max_element(values) - values.begin();
  const Real sum = std::accumulate(values.begin(), values.end(), Real{0});
  switch (step.operation) {
    case kLabelLargest:
      return labels.push_back(step.integers[largest]);
    case kLabelAbove:
      return labels.push_back(step.integers[values[0] > Real(step.numbers[0]) ? 1 : 0]);
    case kSoftmax:
    case kSoftmaxZero:
      Softmax(values, step.operation == kSoftmaxZero);
      break;
    case kNormalize:
      for (Real& value : values) value = sum == 0 ? 1 / Real(step.count) : value / sum;
      break;
    case kSort:
      Sort(values);
      break;
    case kRunningSum:
      std::partial_sum(values.begin(), values.end(), values.begin());
      break;
    case kMarkLargest:
      for (size_t i = 0; i < values.size(); ++i) values[i] = i == largest ? 1 : 0;
      break;
    case kWeightedMedian:
      WeightedMedian(step, values);
      break;
    default:
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = Real(MapValue(step, i, values[i]));
      }
  }
  std::ranges::copy(values, first);
}

class Oracle final : public BlockPredictor {
 public:
  Oracle(Model model, bool input_is_float64)
      : model_(std::move(model)), input_is_float64_(input_is_float64) {}

  size_t max_rows() const override { return 512; }
  double Cost(size_t /*rows*/) const override { return 0; }  // It is never worth more blocks.

  void Predict(const Matrix& features, const Outputs& outputs, const Request& request,
               const Executor& /*executor*/) const override {
    const Head& head = model_.head();
    for (size_t i = 0; i < features.rows; ++i) {
      const double* offsets =
          request.offsets ? request.offsets + i * model_.widths().margins : nullptr;
      std::vector<double> row =
          TotalsOf(features, i, head.offsets_replace_start_values ? offsets : nullptr);
      std::vector<int64_t> labels;
      RunSteps(std::span(head.steps).first(head.margin_steps), outputs.score_type, row, labels);
      if (offsets && !head.offsets_replace_start_values) {
        for (size_t k = 0; k < row.size(); ++k) row[k] += offsets[k];
      }
      if (request.wants_margins) Write(row, i, outputs);
      RunSteps(std::span(head.steps).subspan(head.margin_steps), outputs.score_type, row, labels);
      if (outputs.scores && !request.wants_margins) Write(row, i, outputs);
      if (outputs.labels) std::ranges::copy(labels, outputs.labels + i * labels.size());
    }
  }

 private:
  std::vector<double> TotalsOf(const Matrix& features, size_t i, const double* starts) const {
    std::vector<double> row;
    for (const Forest& forest : model_.forests()) {
      const bool rounds = !forest.ComparesInFloat64(input_is_float64_);
      const auto feature_at = [&](size_t feature) { return features.At(i, feature, rounds); };
      const double* own_starts = forest.start_values.empty() ? nullptr : forest.start_values.data();
      if (forest.SumsInFloat64(input_is_float64_)) {
        WalkTrees<double>(forest, feature_at, starts ? starts : own_starts, row);
      } else {
        WalkTrees<float>(forest, feature_at, starts ? starts : own_starts, row);
      }
    }
    return row;
  }

  void RunSteps(std::span<const Step> steps, DType score_type, std::vector<double>& row,
                std::vector<int64_t>& labels) const {
    for (const Step& step : steps) {
      const bool in_float64 =
          step.precision == Precision::kFloat64 ||
          (step.precision == Precision::kOfInput && input_is_float64_) ||
          (step.precision == Precision::kOfOutput && score_type == DType::kFloat64);
      in_float64 ? RunStep<double>(step, row, labels) : RunStep<float>(step, row, labels);
    }
  }

  static void Write(const std::vector<double>& row, size_t i, const Outputs& outputs) {
    if (outputs.score_type == DType::kFloat64) {
      std::ranges::copy(row, static_cast<double*>(outputs.scores) + i * row.size());
    } else {
      std::ranges::copy(row, static_cast<float*>(outputs.scores) + i * row.size());
    }
  }

  Model model_;
  bool input_is_float64_;
};

}  // namespace

std::unique_ptr<BlockPredictor> MakeOracle(const Model& model, bool input_is_float64) {
  return std::make_unique<Oracle>(model, input_is_float64);
}

}  // namespace ortboost::trees
