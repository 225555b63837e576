// What turns rows of scores into probabilities, on any device.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "trees/model/forest.h"
#include "trees/predict/exp.h"

namespace ortboost::trees {

template <class Score>
ORTBOOST_HOST_DEVICE void Logistic(std::span<Score> scores) {
  for (Score& score : scores) {
    const Score small = ExpOfNegative(-std::abs(score));
    // The numerator is 1 for a positive score and `small` otherwise, written without a branch.
    score = std::max(small, std::copysign(Score{1}, score)) / (1 + small);
  }
}

template <class Score>
ORTBOOST_HOST_DEVICE void Softmax(std::span<Score> scores, size_t columns) {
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
ORTBOOST_HOST_DEVICE void SoftmaxZero(std::span<Score> row) {
  const Score largest = *std::max_element(row.begin(), row.end());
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
ORTBOOST_HOST_DEVICE inline float Probit(float probability) {
  constexpr float kA = 0.147F;
  const float x = probability * 2 - 1;
  const float log = std::log((1 - x) * (1 + x));
  const float v = 2 / (std::numbers::pi_v<float> * kA) + 0.5F * log;
  return 1.41421356F * std::copysign(std::sqrt(std::sqrt(v * v - 1 / kA * log) - v), x);
}

template <class Score>
ORTBOOST_HOST_DEVICE void Apply(Transform transform, std::span<Score> scores, size_t columns) {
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

}  // namespace ortboost::trees
