// The head turns the forests' totals into a model's answers. It is a short program, whose steps
// work on one row of values. The row starts as the totals of all forests, side by side, and ends as
// the scores. This is the head of a LightGBM classifier of two classes:
//
//   step                                       row afterwards
//   (the total, which is the margin too)       [1.5]
//   kSigmoid                                   [0.82]
//   kCombine into 1 - v and v                  [0.18, 0.82]
//   kLabelLargest, with the labels 0 and 1     [0.18, 0.82], and the label is 1
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "trees/model/precision.h"

namespace ortboost::trees {

inline constexpr size_t kMaxSteps = size_t{1} << 16;

// These numbers are stored in files, so a new operation goes at the end.
enum class Operation : uint8_t {
  // Each value v of the step's range changes by itself. The first three take one number for all
  // values, or one for each.
  kAdd,
  kMultiply,
  kDivide,
  kClip,  // To lie between numbers[0] and numbers[1].
  kExp,
  kLog,
  kSigmoid,
  kSoftplus,      // log(1 + exp(v))
  kSignedSquare,  // v * |v|
  kIsPositive,    // 1 if v > 0, and otherwise 0.
  kProbit,        // As ONNX Runtime approximates it.
  // Along straight lines between points, and level beyond the first and the last. The numbers are
  // the points' x, which strictly increase, and then their y.
  kInterpolate,

  // The values of the range change together.
  kSoftmax,
  kSoftmaxZero,  // ONNX's: values next to zero stay out of the sum, and stay next to zero.
  kNormalize,    // Divides by the sum. If that is 0, all get equal shares.
  kSort,
  kRunningSum,
  kMarkLargest,  // The first largest becomes 1, and the others 0.
  // Sorts, and then overwrites the first value with the smallest one at which the running weight
  // reaches half of the total. The numbers are the weights.
  kWeightedMedian,

  // Replaces the whole row by `count` linear combinations of its values. See CombineStep.
  kCombine,

  // These leave the row as it is, and give the model's next column of labels. The integers are the
  // labels to choose from.
  kLabelLargest,  // That of the first largest value.
  kLabelAbove,    // The second label if the one value is above numbers[0], and otherwise the first.
};

constexpr bool GivesLabel(Operation operation) {
  return operation == Operation::kLabelLargest || operation == Operation::kLabelAbove;
}

struct Step {
  Operation operation;
  // The values and the numbers are rounded to this before they are used, and so are the results.
  Precision precision;
  uint32_t first, count;  // The range of the row that the step works on.
  std::vector<double> numbers = {};
  std::vector<int64_t> integers = {};

  bool operator==(const Step&) const = default;
};

// The new value number `to` gains `weight` times the old value number `from`.
struct Contribution {
  uint32_t to, from;
  double weight;
};

// A kCombine step whose new values start as `constants`, and gain the contributions in order. Its
// numbers are the constants and then the weights, and its integers the pairs (to, from).
Step CombineStep(Precision precision, std::span<const double> constants,
                 std::span<const Contribution> contributions);

// Replaces a row of one value v by [sum - v, v].
Step TwoClassStep(Precision precision, double sum);

// The type of the labels that users see. These numbers are stored in files.
enum class LabelType : uint8_t {
  kInteger,
  kBoolean,  // The steps' labels are 0 and 1.
  kText,     // The steps' labels index `class_names`.
  kReal,     // The same, and the names are numbers in decimal.
};

struct Head {
  std::vector<Step> steps;
  // The row holds the margins after this many steps. A label that one of those gives takes no
  // account of offsets.
  uint32_t margin_steps = 0;
  // SHAP values explain the row after this many steps, which change it only by adding, multiplying,
  // dividing and combining. That is the margin, except in an isolation forest, where it is the mean
  // depth.
  uint32_t explained_steps = 0;
  // A caller may give each row an offset, such as the logarithm of an exposure. It is added to the
  // margins, but XGBoost's takes the place of the one forest's start values.
  bool offsets_replace_start_values = false;
  // Whether the one score of each row comes as [rows], and not as [rows, 1].
  bool scores_are_vector = false;

  LabelType label_type = LabelType::kInteger;
  std::vector<std::string> class_names;

  bool operator==(const Head&) const = default;
};

// How many values a head has for each row.
struct HeadWidths {
  size_t totals, margins, scores, labels;
  size_t widest;  // Of the row, at any step.
};

// Throws unless every step fits the row that it gets, and every rule above holds.
HeadWidths Validate(const Head& head, size_t totals);

}  // namespace ortboost::trees
