// The trees of a model, in the one hardware-neutral form that every reader produces and every
// kernel is packed from. A forest turns a row of features into a total for each of its outputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "trees/model/lists.h"
#include "trees/model/precision.h"

namespace ortboost::trees {

inline constexpr size_t kMaxNodes = size_t{1} << 28;
inline constexpr size_t kMaxVotes = size_t{1} << 30;
inline constexpr size_t kMaxFeatures = size_t{1} << 24;
inline constexpr size_t kMaxOutputs = size_t{1} << 20;

// The test of a split. These numbers are stored in files, and all but the last follow ai.onnx.ml 5.
enum class Mode : uint8_t {
  kLeq,
  kLt,
  kGte,
  kGt,
  kEq,
  kNeq,
  kMember,  // True if the value is in the split's set.
  // True if the value is above an odd number of the set's bounds. So the bounds [1, 2, 5] stand for
  // 1 < x <= 2 or 5 < x. This expresses categories that a trainer truncates, values that it reads
  // as missing, and whatever preprocessing is folded into a split.
  kRanges,
};

constexpr bool UsesSet(Mode mode) { return mode == Mode::kMember || mode == Mode::kRanges; }

// How the trees' votes become a total. These numbers are stored in files.
enum class Aggregate : uint8_t { kSum = 1, kMin, kMax };

// The index of a split, or the complement of the index of a leaf.
using NodeRef = int32_t;
constexpr bool IsLeaf(NodeRef node) { return node < 0; }
constexpr NodeRef LeafRef(size_t leaf) { return ~static_cast<NodeRef>(leaf); }
constexpr uint32_t LeafIndex(NodeRef node) { return static_cast<uint32_t>(~node); }

enum class SetIndex : uint32_t {};

struct Split {
  union {
    double threshold;
    SetIndex set;  // In place of the threshold, if UsesSet(mode).
  };
  uint32_t feature;
  NodeRef if_true;
  NodeRef if_false;
  Mode mode;
  bool missing_is_true;
};

struct Vote {
  uint32_t output;
  double weight;
};

// A leaf with terms has one vote, and gives its weight plus each coefficient times its feature,
// added in order in float64. If one of those features is NaN, it gives its fallback instead.
struct LinearLeaves {
  struct Term {
    uint32_t feature;
    double coefficient;
  };

  // Both have an entry for every leaf, or for none.
  Lists<Term> terms;
  std::vector<double> fallbacks;

  bool empty() const { return fallbacks.empty(); }
};

// The share of a split's training rows that went each way, which SHAP values need.
struct Covers {
  struct OfSplit {
    float true_share, false_share;
    uint32_t player;
  };

  std::vector<OfSplit> splits;
  // A player is a feature as the trainer saw it, before any preprocessing was folded in. Its SHAP
  // value is shared equally among the input columns that are listed for it here.
  Lists<uint32_t> player_columns;

  bool empty() const { return player_columns.size() == 0; }
};

// The trainer's own number for each leaf. Equal leaves share one index in a Forest, so the numbers
// belong to the references. Those of references to splits are 0.
struct LeafNumbers {
  struct OfSplit {
    uint32_t if_true, if_false;
  };

  std::vector<uint32_t> roots;
  std::vector<OfSplit> splits;

  bool empty() const { return roots.empty(); }
};

// Three choices that trainers make in different ways:
//
//                  input     thresholds   sums
//   ONNX           kOfInput  as declared  kOfInput
//   XGBoost        kFloat32  kFloat32     kFloat32
//   LightGBM       kOfInput  kFloat64     kFloat64
//   scikit-learn   kFloat32  kFloat64     kFloat64
struct Precisions {
  Precision input = Precision::kOfInput;       // Or kFloat32, which rounds a float64 input first.
  Precision thresholds = Precision::kFloat32;  // Or kFloat64. It covers the sets too.
  Precision sums = Precision::kOfInput;        // Or kFloat32 or kFloat64.
};

struct Forest {
  std::vector<NodeRef> roots;
  // Children come before their parents, so there is no cycle, and one forward pass can replace any
  // recursion. Splits and leaves may have several parents.
  std::vector<Split> splits;
  Lists<double> sets;  // Each is strictly increasing.
  Lists<Vote> leaves;

  uint32_t outputs = 1;
  Aggregate aggregate = Aggregate::kSum;
  // What each sum holds before the first tree: one value per output, or none for zeros.
  std::vector<double> start_values;
  Precisions precisions;

  // Each of these may be empty.
  LinearLeaves linear;
  Covers covers;
  LeafNumbers leaf_numbers;

  std::span<const double> SetOf(const Split& split) const { return sets[size_t(split.set)]; }
  // The numbers that a split compares with: its set, or its threshold.
  std::span<const double> OperandsOf(const Split& split) const {
    return UsesSet(split.mode) ? SetOf(split) : std::span(&split.threshold, 1);
  }
  SetIndex AddSet(std::span<const double> numbers) {
    sets.Append(numbers);
    return SetIndex(sets.size() - 1);
  }

  bool ComparesInFloat64(bool input_is_float64) const {
    return input_is_float64 && precisions.input == Precision::kOfInput;
  }
  bool SumsInFloat64(bool input_is_float64) const {
    return precisions.sums == Precision::kOfInput ? input_is_float64
                                                  : precisions.sums == Precision::kFloat64;
  }
  // ONNX's operators sum in their input's type, so their float64 numbers call for such an input.
  bool NeedsFloat64Input() const {
    return precisions.thresholds == Precision::kFloat64 && precisions.sums == Precision::kOfInput;
  }
};

// Throws unless every index is in range, every number has its declared precision, and every rule
// above holds.
void Validate(const Forest& forest);

// One more than the highest feature that is read, and at least 1.
size_t CountFeatures(const Forest& forest);

bool HasNegativeWeights(const Forest& forest);

}  // namespace ortboost::trees
