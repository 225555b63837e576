// The stored forest: decoding it, and predicting with each method against the plain walk.
#include <algorithm>
#include <cmath>

#include "fuzz/target.h"
#include "trees/predict/predictor.h"
#include "trees/storage/codec.h"

namespace ortboost::fuzz {
namespace {
using namespace trees;

// A wider input repeats one value along each row, and more outputs are packed but not predicted.
constexpr size_t kMaxColumns = 64, kMaxPredictedOutputs = 256;

// Values on and beside the forest's own thresholds, so that both sides of its splits are taken.
template <class Real>
std::vector<Real> MakeValues(const Model& model, size_t count) {
  std::vector<Real> choices = {0, NAN, INFINITY, -INFINITY, -1};
  for (const Forest& forest : model.forests()) {
    for (const Split& split : forest.splits) {
      for (const double operand : forest.OperandsOf(split)) {
        const auto near = static_cast<Real>(operand);
        choices.insert(choices.end(), {near, std::nextafter(near, Real{INFINITY})});
      }
    }
  }
  std::vector<Real> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = choices[(i * 0x9E3779B1 >> 12) % choices.size()];
  return values;
}

template <class Real>
void CompareMethods(const Model& model, DType type, size_t rows) {
  const size_t columns = model.column_count();
  const auto stride = static_cast<ptrdiff_t>(columns <= kMaxColumns ? columns : 1);
  const std::vector<Real> values = MakeValues<Real>(model, rows * stride);
  const Matrix input{values.data(), type, rows, columns, stride, columns <= kMaxColumns ? 1 : 0};
  const HeadWidths& widths = model.widths();
  // The margins, the scores and the labels.
  const auto predict = [&](Method method) {
    std::vector<Real> margins(rows * widths.margins), scores(rows * widths.scores);
    std::vector<int64_t> labels(rows * widths.labels);
    const Predictor predictor(model, type, method);
    predictor.Run(input, {margins.data(), type, nullptr}, SerialExecutor(),
                  {.wants_margins = true});
    predictor.Run(input, {scores.data(), type, labels.data()}, SerialExecutor());
    return std::tuple(margins, scores, labels);
  };
  const auto same = [](Real a, Real b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  const auto [margins, scores, labels] = predict(Method::kAutomatic);
  // The oracle's links are libm's, so only margins that need none must be equal.
  if (model.head().explained_steps == model.head().margin_steps && model.stages().empty()) {
    Expect(std::ranges::equal(std::get<0>(predict(Method::kOracle)), margins, same),
           "the kernels give the oracle's margins");
  }
  for (const Method method : {Method::kScan, Method::kSweep, Method::kWalkByRow,
                              Method::kWalkByTree, Method::kWalkInPlace}) {
    const auto [_, found_scores, found_labels] = predict(method);
    Expect(std::ranges::equal(found_scores, scores, same) && found_labels == labels,
           "every method gives the same answers");
  }
}

}  // namespace

void Exercise(std::span<const uint8_t> input) {
  std::vector<uint8_t> bytes(input.begin(), input.end());
  Seal(bytes);
  const Model model = Decode(bytes);
  const std::vector<uint8_t> encoded = Encode(model);
  Expect(Encode(Decode(encoded)) == encoded, "a forest is stored without loss");
  if (model.widths().widest > kMaxPredictedOutputs) {
    const Predictor packed(model, DType::kFloat64);
    return;
  }
  // The checksum's place is free to choose the batch and its type.
  const size_t rows = input[12] % 70;
  if (model.NeedsFloat64Input() || input[13] % 2 == 1) {
    CompareMethods<double>(model, DType::kFloat64, rows);
  } else {
    CompareMethods<float>(model, DType::kFloat32, rows);
  }
}

}  // namespace ortboost::fuzz
