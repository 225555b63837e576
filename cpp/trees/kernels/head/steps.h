// The steps of a head, written once for every device. A CPU runs each step over a block of rows,
// with the loop over rows innermost so that it vectorises. A GPU thread runs them over a block of
// one row.
#pragma once

#include "trees/kernels/head/functions.h"
#include "trees/kernels/head/packed_head.h"

namespace ortboost::trees {

// What a head works on. Value i of row r is at values[i * stride + r]. Values are held as float64,
// which loses nothing of a step that computes in float32.
struct HeadBlock {
  // Each has room for the head's widest row. kCombine swaps the two.
  double *values, *spare;
  size_t rows, stride;
  bool scores_are_float64;
  int64_t* labels;  // Row-major, or null if the caller wants none.
  size_t label_columns;
};

template <class Real>
class StepRunner {
 public:
  ORTBOOST_HOST_DEVICE StepRunner(const HeadView& head, const PackedStep& step, HeadBlock& block)
      : step_(step),
        numbers_(head.numbers + step.first_number),
        integers_(head.integers + step.first_integer),
        block_(block),
        rows_(block.rows),
        stride_(block.stride) {}

  ORTBOOST_HOST_DEVICE void Run() const {
    using enum Operation;
    switch (step_.operation) {
      case kAdd:
        return MapWithNumber([](Real v, Real number) { return v + number; });
      case kMultiply:
        return MapWithNumber([](Real v, Real number) { return v * number; });
      case kDivide:
        return MapWithNumber([](Real v, Real number) { return v / number; });
      case kClip:
        return Map([low = Number(0), high = Number(1)](Real v) {
          return std::min(std::max(v, low), high);
        });
      case kExp:
        return Map([](Real v) { return Exp(v); });
      case kLog:
        return Map([](Real v) { return Log(v); });
      case kSigmoid:
        return Map([](Real v) { return Sigmoid(v); });
      case kSoftplus:
        return Map([](Real v) { return Softplus(v); });
      case kSignedSquare:
        return Map([](Real v) { return v * std::abs(v); });
      case kIsPositive:
        return Map([](Real v) { return v > 0 ? 1 : 0; });
      case kProbit:
        return Map([](Real v) { return Probit(static_cast<float>(v)); });
      case kInterpolate:
        return Map([this](Real v) { return Interpolate(v); });
      case kSoftmax:
        return Softmax();
      case kSoftmaxZero:
        return EachRow([this](size_t row) { SoftmaxZero(row); });
      case kNormalize:
        return Normalize();
      case kSort:
        return EachRow([this](size_t row) { Sort(row); });
      case kRunningSum:
        return RunningSum();
      case kMarkLargest:
        return EachRow([this](size_t row) { MarkLargest(row); });
      case kWeightedMedian:
        return EachRow([this](size_t row) { WeightedMedian(row); });
      case kCombine:
        return Combine();
      case kLabelLargest:
        return Label([this](size_t row) { return FirstLargest(row); });
      case kLabelAbove:
        return Label([this](size_t row) { return Real(Values(0)[row]) > Number(0) ? 1 : 0; });
    }
  }

 private:
  // Value i of the step's range, for each row of the block.
  ORTBOOST_HOST_DEVICE double* Values(size_t i) const {
    return block_.values + (step_.first + i) * stride_;
  }
  ORTBOOST_HOST_DEVICE double* Spare(size_t i) const { return block_.spare + i * stride_; }
  ORTBOOST_HOST_DEVICE Real Number(size_t i) const { return static_cast<Real>(numbers_[i]); }

  template <class Body>
  ORTBOOST_HOST_DEVICE void EachRow(Body body) const {
    for (size_t row = 0; row < rows_; ++row) body(row);
  }

  // Replaces each row's `into` by `update` of it and of that row's `other`.
  template <class Update>
  ORTBOOST_HOST_DEVICE void Merge(double* into, const double* other, Update update) const {
    EachRow([&](size_t row) { into[row] = Real(update(Real(into[row]), Real(other[row]))); });
  }

  template <class Function>
  ORTBOOST_HOST_DEVICE void Map(Function function) const {
    // Where there is no gap between the values, one loop takes them all, even for a single row.
    const bool has_gaps = stride_ != rows_;
    const size_t runs = has_gaps ? step_.count : 1, length = has_gaps ? rows_ : rows_ * step_.count;
    for (size_t run = 0; run < runs; ++run) {
      double* values = Values(run);
      for (size_t i = 0; i < length; ++i) values[i] = Real(function(Real(values[i])));
    }
  }

  template <class Function>
  ORTBOOST_HOST_DEVICE void MapWithNumber(Function function) const {
    for (size_t i = 0; i < step_.count; ++i) {
      const Real number = Number(step_.number_count == 1 ? 0 : i);
      double* values = Values(i);
      EachRow([&](size_t row) { values[row] = function(Real(values[row]), number); });
    }
  }

  // Folds the values of each row, from the first on, and returns where the results are.
  template <class Update>
  ORTBOOST_HOST_DEVICE const double* Reduce(Update update) const {
    double* results = Spare(0);
    EachRow([&, first = Values(0)](size_t row) { results[row] = first[row]; });
    for (size_t i = 1; i < step_.count; ++i) Merge(results, Values(i), update);
    return results;
  }

  // Merges one number of each row into all of that row's values.
  template <class Update>
  ORTBOOST_HOST_DEVICE void Broadcast(const double* of_rows, Update update) const {
    for (size_t i = 0; i < step_.count; ++i) Merge(Values(i), of_rows, update);
  }

  ORTBOOST_HOST_DEVICE const double* Sums() const {
    return Reduce([](Real sum, Real v) { return sum + v; });
  }

  ORTBOOST_HOST_DEVICE void Softmax() const {
    const double* largest = Reduce([](Real most, Real v) { return std::max(most, v); });
    Broadcast(largest, [](Real v, Real most) { return v - most; });
    Map([](Real v) { return ExpOfNegative(v); });
    Broadcast(Sums(), [](Real v, Real sum) { return v / sum; });
  }

  ORTBOOST_HOST_DEVICE void SoftmaxZero(size_t row) const {
    const auto largest = Real(Values(FirstLargest(row))[row]);
    Real sum = 0;
    for (size_t i = 0; i < step_.count; ++i) {
      auto value = Real(Values(i)[row]);
      if (std::abs(value) <= Real(1e-7F)) {
        value *= largest < 0 ? 1 : ExpOfNegative(-largest);
      } else {
        value = ExpOfNegative(value - largest);
        sum += value;
      }
      Values(i)[row] = value;
    }
    for (size_t i = 0; i < step_.count; ++i) Values(i)[row] = Real(Values(i)[row]) / sum;
  }

  ORTBOOST_HOST_DEVICE void Normalize() const {
    const Real equal_share = 1 / Real(step_.count);
    Broadcast(Sums(), [=](Real v, Real sum) { return sum == 0 ? equal_share : v / sum; });
  }

  ORTBOOST_HOST_DEVICE void RunningSum() const {
    Map([](Real v) { return v; });
    for (size_t i = 1; i < step_.count; ++i) {
      Merge(Values(i), Values(i - 1), [](Real v, Real before) { return before + v; });
    }
  }

  ORTBOOST_HOST_DEVICE double Interpolate(double x) const {
    const size_t points = step_.number_count / 2;
    const double *xs = numbers_, *ys = numbers_ + points;
    if (std::isnan(x)) return x;
    if (x <= xs[0]) return ys[0];
    if (x >= xs[points - 1]) return ys[points - 1];
    size_t left = 0;  // The last point that is not beyond x.
    for (size_t count = points; count > 1; count -= count / 2) {
      left += xs[left + count / 2] <= x ? count / 2 : 0;
    }
    return ys[left] + (ys[left + 1] - ys[left]) / (xs[left + 1] - xs[left]) * (x - xs[left]);
  }

  // Shell's sort, which needs no memory. NaN goes last, as in NumPy.
  ORTBOOST_HOST_DEVICE void Sort(size_t row, bool moves_spares = false) const {
    for (size_t i = 0; i < step_.count; ++i) Values(i)[row] = Real(Values(i)[row]);
    const auto precedes = [](double a, double b) { return !std::isnan(a) && !(a >= b); };
    for (size_t gap = step_.count; gap > 1;) {
      gap = std::max<size_t>(gap * 5 / 11, 1);
      for (size_t next = gap; next < step_.count; ++next) {
        for (size_t i = next; i >= gap && precedes(Values(i)[row], Values(i - gap)[row]);
             i -= gap) {
          std::swap(Values(i)[row], Values(i - gap)[row]);
          if (moves_spares) std::swap(Spare(i)[row], Spare(i - gap)[row]);
        }
      }
    }
  }

  ORTBOOST_HOST_DEVICE void WeightedMedian(size_t row) const {
    for (size_t i = 0; i < step_.count; ++i) Spare(i)[row] = Number(i);
    Sort(row, /*moves_spares=*/true);
    Real total = 0;
    for (size_t i = 0; i < step_.count; ++i) total += Real(Spare(i)[row]);
    size_t median = 0;
    for (auto running = Real(Spare(0)[row]); running < total / 2 && median + 1 < step_.count;) {
      running += Real(Spare(++median)[row]);
    }
    Values(0)[row] = Values(median)[row];
  }

  ORTBOOST_HOST_DEVICE size_t FirstLargest(size_t row) const {
    size_t best = 0;
    auto largest = Real(Values(0)[row]);
    for (size_t i = 1; i < step_.count; ++i) {
      const auto value = Real(Values(i)[row]);
      best = value > largest ? i : best;
      largest = value > largest ? value : largest;
    }
    return best;
  }

  ORTBOOST_HOST_DEVICE void MarkLargest(size_t row) const {
    const size_t best = FirstLargest(row);
    for (size_t i = 0; i < step_.count; ++i) Values(i)[row] = i == best ? 1 : 0;
  }

  ORTBOOST_HOST_DEVICE void Combine() const {
    for (size_t i = 0; i < step_.count; ++i) {
      EachRow([constant = Number(i), sums = Spare(i)](size_t row) { sums[row] = constant; });
    }
    for (size_t i = 0; step_.count + i < step_.number_count; ++i) {
      Merge(Spare(integers_[2 * i]), Values(integers_[2 * i + 1]),
            [weight = Number(step_.count + i)](Real sum, Real v) { return sum + weight * v; });
    }
    std::swap(block_.values, block_.spare);
  }

  template <class Choose>
  ORTBOOST_HOST_DEVICE void Label(Choose choose) const {
    if (!block_.labels) return;
    int64_t* labels = block_.labels + step_.label_column;
    const size_t columns = block_.label_columns;
    EachRow([&](size_t row) { labels[row * columns] = integers_[choose(row)]; });
  }

  const PackedStep step_;
  const double* numbers_;
  const int64_t* integers_;
  HeadBlock& block_;
  const size_t rows_, stride_;
};

// Runs the steps from `first` up to, but not including, `last`.
ORTBOOST_HOST_DEVICE inline void RunSteps(const HeadView& head, size_t first, size_t last,
                                          HeadBlock& block) {
  for (size_t i = first; i < last; ++i) {
    const PackedStep& step = head.steps[i];
    const bool in_float64 = step.precision == Precision::kOfOutput
                                ? block.scores_are_float64
                                : step.precision == Precision::kFloat64;
    if (in_float64) {
      StepRunner<double>(head, step, block).Run();
    } else {
      StepRunner<float>(head, step, block).Run();
    }
  }
}

// Writes the first `width` values of each row, row after row.
template <class Score>
ORTBOOST_HOST_DEVICE void WriteScores(const HeadBlock& block, size_t width, Score* scores) {
  for (size_t i = 0; i < width; ++i) {
    const double* values = block.values + i * block.stride;
    for (size_t row = 0; row < block.rows; ++row) {
      scores[row * width + i] = static_cast<Score>(values[row]);
    }
  }
}

}  // namespace ortboost::trees
