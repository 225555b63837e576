#include "trees/predict/finish.h"

#include <cmath>

#include "trees/predict/transforms.h"

namespace ortboost::trees {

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
