#include "trees/finish.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "trees/exp.h"

namespace ortboost::trees {
namespace {

template <class Score>
void Logistic(std::span<Score> scores) {
  for (Score& score : scores) {
    const Score small = ExpOfNegative(-std::abs(score));
    // The numerator is 1 for a positive score and `small` otherwise, written without a branch.
    score = std::max(small, std::copysign(Score{1}, score)) / (1 + small);
  }
}

template <class Score>
void Softmax(std::span<Score> scores, size_t columns) {
  for (Score* row = scores.data(); row != scores.data() + scores.size(); row += columns) {
    Score largest = row[0];
    for (size_t i = 1; i < columns; ++i) largest = std::max(largest, row[i]);
    for (size_t i = 0; i < columns; ++i) row[i] -= largest;
  }
  for (Score& score : scores) score = ExpOfNegative(score);
  for (Score* row = scores.data(); row != scores.data() + scores.size(); row += columns) {
    Score sum = 0;
    for (size_t i = 0; i < columns; ++i) sum += row[i];
    for (size_t i = 0; i < columns; ++i) row[i] /= sum;
  }
}

// A softmax in which scores next to zero stay out of the sum, and stay next to zero.
template <class Score>
void SoftmaxZero(std::span<Score> row) {
  const Score largest = std::ranges::max(row);
  Score sum = 0;
  for (Score& score : row) {
    if (std::abs(score) <= Score(1e-7F)) {
      score *= largest < 0 ? 1 : ExpOfNegative(-largest);
    } else {
      sum += score = ExpOfNegative(score - largest);
    }
  }
  for (Score& score : row) score /= sum;
}

// Winitzki's approximation, which defines this transform in ONNX Runtime. Near 0.5 its float32
// rounding is most of the result, so it stays in float32 whatever the scores' type.
float Probit(float probability) {
  constexpr float kA = 0.147F;
  const float x = probability * 2 - 1;
  const float log = std::log((1 - x) * (1 + x));
  const float v = 2 / (std::numbers::pi_v<float> * kA) + 0.5F * log;
  return 1.41421356F * std::copysign(std::sqrt(std::sqrt(v * v - 1 / kA * log) - v), x);
}

template <class Score>
void Apply(Transform transform, std::span<Score> scores, size_t columns) {
  switch (transform) {
    case Transform::kNone:
      break;
    case Transform::kLogistic:
      Logistic(scores);
      break;
    case Transform::kSoftmax:
      Softmax(scores, columns);
      break;
    case Transform::kSoftmaxZero:
      for (size_t i = 0; i < scores.size(); i += columns) SoftmaxZero(scores.subspan(i, columns));
      break;
    case Transform::kProbit:
      for (Score& score : scores) score = Probit(static_cast<float>(score));
      break;
  }
}

}  // namespace

Finisher::Finisher(const Forest& forest)
    : base_values_(forest.base_values),
      labels_(forest.labels),
      trees_(forest.roots.size()),
      targets_(forest.targets),
      columns_(forest.ScoreColumns()),
      aggregate_(forest.aggregate),
      transform_(forest.transform),
      head_(forest.head) {
  base_values_.resize(targets_);
}

// Each step is a loop of its own, so that the compiler can use vectors.
template <class Real>
void Finisher::Complete(Totals<Real> totals, size_t rows) const {
  for (size_t target = 0; target < targets_; ++target) {
    const auto each = [=](auto update) {
      Real* values = &totals.At(0, target);
      for (size_t row = 0; row < rows; ++row) update(values[row * totals.row_stride]);
    };
    if (aggregate_ == Aggregate::kAverage) {
      each([trees = static_cast<Real>(trees_)](Real& total) { total /= trees; });
    } else if (aggregate_ != Aggregate::kSum) {
      each([](Real& total) { total = std::isnan(total) ? 0 : total; });
    }
    each([base = static_cast<Real>(base_values_[target])](Real& total) { total += base; });
  }
}

template <class Real, class Score>
void Finisher::Write(Totals<Real> totals, size_t rows, Score* scores, int64_t* labels) const {
  const auto value = [=](size_t row, size_t target) { return totals.At(row, target); };
  if (head_ == Head::kProbability || head_ == Head::kMargin) {
    const Real sum_of_both = head_ == Head::kProbability ? 1 : 0;
    for (size_t row = 0; row < rows; ++row) {
      const Real second = value(row, 0);
      scores[2 * row] = static_cast<Score>(sum_of_both - second);
      scores[2 * row + 1] = static_cast<Score>(second);
      labels[row] = labels_[second > sum_of_both / 2];
    }
  } else if (targets_ == 1 && !labels) {
    for (size_t row = 0; row < rows; ++row) scores[row] = static_cast<Score>(value(row, 0));
  } else {
    for (size_t row = 0; row < rows; ++row) {
      size_t best = 0;
      Real largest = value(row, 0);
      for (size_t target = 0; target < targets_; ++target) {
        const Real score = value(row, target);
        scores[row * targets_ + target] = static_cast<Score>(score);
        best = score > largest ? target : best;
        largest = score > largest ? score : largest;
      }
      if (labels) labels[row] = labels_[best];
    }
  }
  Apply(transform_, std::span(scores, rows * columns_), columns_);
}

template <class Real>
void Finisher::Finish(Totals<Real> totals, size_t first, size_t rows,
                      const Outputs& outputs) const {
  Complete(totals, rows);
  int64_t* labels = has_labels() ? outputs.labels + first : nullptr;
  if (outputs.score_type == DType::kFloat64) {
    Write(totals, rows, static_cast<double*>(outputs.scores) + first * columns_, labels);
  } else {
    Write(totals, rows, static_cast<float*>(outputs.scores) + first * columns_, labels);
  }
}

template void Finisher::Finish(Totals<float>, size_t, size_t, const Outputs&) const;
template void Finisher::Finish(Totals<double>, size_t, size_t, const Outputs&) const;

}  // namespace ortboost::trees
