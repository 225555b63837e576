// The stored forest: decoding it, and predicting with each method against the plain walk.
#include <algorithm>
#include <cmath>

#include "fuzz/target.h"
#include "trees/model/codec.h"
#include "trees/predict/predictor.h"

namespace ortboost::fuzz {
namespace {
using namespace trees;

// A wider input repeats one value along each row, and more targets are packed but not predicted.
constexpr size_t kMaxColumns = 64, kMaxPredictedTargets = 256;

// Values on and beside the forest's own thresholds, so that both sides of its splits are taken.
template <class Real>
std::vector<Real> MakeValues(const Forest& forest, size_t count) {
  std::vector<Real> choices = {0, NAN, INFINITY, -INFINITY, -1};
  for (const Split& split : forest.splits) {
    const auto threshold = static_cast<Real>(split.operand);
    choices.insert(choices.end(), {threshold, std::nextafter(threshold, Real{INFINITY})});
  }
  for (const double member : forest.sets.items) choices.push_back(static_cast<Real>(member));
  std::vector<Real> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = choices[(i * 0x9E3779B1 >> 12) % choices.size()];
  return values;
}

template <class Real>
void CompareMethods(const Forest& forest, DType type, size_t rows) {
  const size_t columns = std::max<size_t>(CountFeatures(forest), 1);
  const auto stride = static_cast<ptrdiff_t>(columns <= kMaxColumns ? columns : 1);
  const std::vector<Real> values = MakeValues<Real>(forest, rows * stride);
  const Matrix input{values.data(), type, rows, columns, stride, columns <= kMaxColumns ? 1 : 0};
  const auto predict = [&](Method method) {
    std::pair result(std::vector<Real>(rows * forest.ScoreColumns()), std::vector<int64_t>(rows));
    int64_t* labels = forest.labels.empty() ? nullptr : result.second.data();
    Predictor::Create(forest, type, method)
        ->Run(input, {result.first.data(), type, labels}, SerialExecutor());
    return result;
  };
  const auto same = [](Real a, Real b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  const auto [scores, labels] = predict(Method::kOracle);
  for (const Method method :
       {Method::kAutomatic, Method::kScan, Method::kSweep, Method::kWalkByRow, Method::kWalkByTree,
        Method::kWalkByRowUnconverted, Method::kWalkByTreeUnconverted}) {
    const auto found = predict(method);
    Expect(std::ranges::equal(found.first, scores, same) && found.second == labels,
           "every method gives the oracle's answers");
  }
}

}  // namespace

void Exercise(std::span<const uint8_t> input) {
  std::vector<uint8_t> bytes(input.begin(), input.end());
  Seal(bytes);
  const Forest forest = Decode(bytes);
  const std::vector<uint8_t> encoded = Encode(forest);
  Expect(Encode(Decode(encoded)) == encoded, "a forest is stored without loss");
  if (forest.targets > kMaxPredictedTargets) {
    Predictor::Create(forest, DType::kFloat64);
    return;
  }
  // The checksum's place is free to choose the batch and its type.
  const size_t rows = input[12] % 70;
  if (forest.is_double || input[13] % 2 == 1) {
    CompareMethods<double>(forest, DType::kFloat64, rows);
  } else {
    CompareMethods<float>(forest, DType::kFloat32, rows);
  }
}

}  // namespace ortboost::fuzz
