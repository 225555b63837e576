// A tree ensemble in the one hardware-neutral form that every reader produces and every kernel is
// packed from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ortboost::trees {

inline constexpr size_t kMaxNodes = size_t{1} << 28;
inline constexpr size_t kMaxVotes = size_t{1} << 30;
inline constexpr size_t kMaxFeatures = size_t{1} << 24;
inline constexpr size_t kMaxTargets = size_t{1} << 20;

// These numbers are stored in files. The first three follow ai.onnx.ml 5.
enum class Mode : uint8_t { kLeq, kLt, kGte, kGt, kEq, kNeq, kMember };
enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };
enum class Transform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };
// How the aggregated values become outputs.
enum class Head : uint8_t {
  kRegression,
  kArgmax,       // A value per class; the label is that of the first largest.
  kProbability,  // One value s: scores [1-s, s], and the second label if s > 0.5.
  kMargin,       // One value s: scores [-s, s], and the second label if s > 0.
};

// The index of a split, or the complement of the index of a leaf.
using NodeRef = int32_t;
constexpr bool IsLeaf(NodeRef node) { return node < 0; }
constexpr NodeRef LeafRef(size_t leaf) { return ~static_cast<NodeRef>(leaf); }
constexpr uint32_t LeafIndex(NodeRef node) { return static_cast<uint32_t>(~node); }

struct Split {
  double operand;  // The threshold, or for kMember the index of the set.
  uint32_t feature;
  NodeRef if_true;
  NodeRef if_false;
  Mode mode;
  bool missing_is_true;
};

struct Vote {
  uint32_t target;
  double weight;
};

// Many short lists in one array.
template <class T>
struct Lists {
  std::vector<T> items;
  std::vector<uint32_t> bounds = {0};

  size_t size() const { return bounds.size() - 1; }
  std::span<const T> operator[](size_t i) const {
    return std::span(items).subspan(bounds[i], bounds[i + 1] - bounds[i]);
  }
  // Ends the list that has been growing at the back of `items`.
  void Close() { bounds.push_back(static_cast<uint32_t>(items.size())); }
  void Append(std::span<const T> list) {
    items.insert(items.end(), list.begin(), list.end());
    Close();
  }
};

struct Forest {
  std::vector<NodeRef> roots;
  // Children come before their parents, so there is no cycle, and one forward pass can replace any
  // recursion. Splits and leaves may have several parents.
  std::vector<Split> splits;
  Lists<double> sets;  // Each is strictly increasing.
  Lists<Vote> leaves;

  uint32_t targets = 1;
  std::vector<double> base_values;  // None, or one per target.
  std::vector<int64_t> labels;      // One per class; none for a regressor.
  Aggregate aggregate = Aggregate::kSum;
  Transform transform = Transform::kNone;
  Head head = Head::kRegression;
  // False if every number above is a float32. If true, the input must be float64.
  bool is_double = false;

  size_t ScoreColumns() const { return head == Head::kRegression ? targets : labels.size(); }
  bool Sums() const { return aggregate == Aggregate::kSum || aggregate == Aggregate::kAverage; }
  std::span<const double> Members(const Split& split) const {
    return sets[static_cast<size_t>(split.operand)];
  }
};

// Throws unless every index is in range and every rule above holds.
void Validate(const Forest& forest);

// The fewest columns that an input can have.
size_t CountFeatures(const Forest& forest);

// True for the two-class forms that some release of ONNX Runtime misreads.
bool IsMisreadByOrt(const Forest& forest);

}  // namespace ortboost::trees
