// The kernels know one test: is this integer key above that cut? This file reduces every split to
// it. A key orders like its value, with NaN at whichever end suits the split.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/host_device.h"
#include "trees/model/forest.h"

namespace ortboost::trees {

template <class Real>
using Key = std::conditional_t<std::is_same_v<Real, float>, int32_t, int64_t>;

template <class Real>
inline constexpr Key<Real> kLowestKey = std::numeric_limits<Key<Real>>::min();
template <class Real>
inline constexpr Key<Real> kHighestKey = std::numeric_limits<Key<Real>>::max();

// -0 gets the key just below that of +0. No number gets the lowest or the two highest keys.
template <class Real>
ORTBOOST_HOST_DEVICE Key<Real> KeyOf(Real value, Key<Real> nan_key = 0) {
  const auto bits = std::bit_cast<Key<Real>>(value);
  const Key<Real> key = bits ^ ((bits >> (8 * sizeof bits - 1)) & kHighestKey<Real>);
  return std::isnan(value) ? nan_key : key;
}

template <class Real>
using UnsignedKey = std::make_unsigned_t<Key<Real>>;

// Keeps the order. Vectors compare signed numbers best, and scalar code unsigned ones.
template <class Real>
ORTBOOST_HOST_DEVICE UnsignedKey<Real> Unsigned(Key<Real> key) {
  return key ^ kLowestKey<Real>;
}

template <class K>
void SortUnique(std::vector<K>& keys) {
  std::ranges::sort(keys);
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
}

// The place of `key`, with no branch to mispredict. If it is absent: that of the last smaller one,
// or 0.
template <class K>
size_t CountBelow(std::span<const K> sorted, K key) {
  size_t first = 0;
  for (size_t count = sorted.size(); count > 1; count -= count / 2) {
    first += sorted[first + count / 2] <= key ? count / 2 : 0;
  }
  return first;
}

// One feature as keys.
template <class Real>
struct Column {
  uint32_t feature;
  Key<Real> nan_key;
};

inline bool NanIsTrue(const Split& split) {
  return split.missing_is_true || split.mode == Mode::kNeq;
}

inline bool LowValuesAreTrue(const Split& split) {
  return split.mode == Mode::kLeq || split.mode == Mode::kLt || split.mode == Mode::kNeq;
}

// The end at which NaN needs no cut of its own, if the split has a threshold.
inline bool PrefersHighNan(const Split& split) {
  return NanIsTrue(split) != LowValuesAreTrue(split);
}

template <class Real>
Key<Real> EndKey(bool high) {
  return high ? kHighestKey<Real> : kLowestKey<Real>;
}

// A split as increasing cuts. A row takes one child if its key is above an even number of them,
// and the other if above an odd number. A threshold is one cut, and a set two for each member.
template <class Real>
class Cuts {
 public:
  // `nan_key` is at either end, or else one that Suits.
  void Assign(const Forest& forest, const Split& split, Key<Real> nan_key) {
    if (!Suits(forest, split, nan_key)) {
      if (nan_key == kHighestKey<Real>) {
        cuts_.push_back(kHighestKey<Real> - 1);
      } else {
        cuts_.insert(cuts_.begin(), kLowestKey<Real>);
        even_is_true_ = !even_is_true_;
      }
    }
    if (cuts_.empty()) cuts_.push_back(kHighestKey<Real>);
    even_ = even_is_true_ ? split.if_true : split.if_false;
    odd_ = even_is_true_ ? split.if_false : split.if_true;
  }

  // Whether NaN, with this key, takes its child with no cut of its own.
  bool Suits(const Forest& forest, const Split& split, Key<Real> nan_key) {
    cuts_.clear();
    even_is_true_ = LowValuesAreTrue(split);
    if (split.mode == Mode::kMember) {
      for (const double member : forest.Members(split)) Isolate(static_cast<Real>(member));
    } else if (const auto threshold = static_cast<Real>(split.operand); std::isnan(threshold)) {
      even_is_true_ = split.mode == Mode::kNeq;
    } else if (split.mode == Mode::kEq || split.mode == Mode::kNeq) {
      Isolate(threshold);
    } else {
      const bool strict = split.mode == Mode::kLt || split.mode == Mode::kGte;
      cuts_.push_back(strict ? Below(threshold) : At(threshold));
    }
    bool nan_is_true = even_is_true_;
    for (const Key<Real> cut : cuts_) nan_is_true ^= nan_key > cut;
    return nan_is_true == NanIsTrue(split);
  }

  std::span<const Key<Real>> cuts() const { return cuts_; }  // Never empty.
  NodeRef even() const { return even_; }
  NodeRef odd() const { return odd_; }

 private:
  // Both zeros are equal as numbers, so they fall on the same side of every cut.
  static Key<Real> Below(Real value) { return KeyOf(value == 0 ? -Real{0} : value) - 1; }
  static Key<Real> At(Real value) { return KeyOf(value == 0 ? Real{0} : value); }

  void Isolate(Real value) { cuts_.insert(cuts_.end(), {Below(value), At(value)}); }

  std::vector<Key<Real>> cuts_;
  bool even_is_true_ = false;
  NodeRef even_ = 0, odd_ = 0;
};

}  // namespace ortboost::trees
