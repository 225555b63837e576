// The kernels know one test: is this integer key above that cut? This file reduces every split to
// it. A key orders like its value, with NaN at whichever end suits the split.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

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

// Collects keys, of which most may be repeats: a boosted forest uses the same few cuts many times.
template <class K>
class DistinctKeys {
 public:
  void Add(std::span<const K> keys) {
    for (const K key : keys) {
      // Most repeats find their first copy here, and so are never stored or sorted.
      if (recent_.size() < keys_.size() && recent_.size() < kMostRecent) {
        recent_.assign(8 * std::bit_ceil(keys_.size()), keys_[0]);
      }
      if (!recent_.empty()) {
        const uint64_t hash = uint64_t(key) * 0x9E3779B97F4A7C15;
        K& recent = recent_[hash >> (64 - std::countr_zero(recent_.size()))];
        if (std::exchange(recent, key) == key) continue;
      }
      keys_.push_back(key);
    }
  }

  std::vector<K> Sorted() && {
    SortUnique(keys_);
    return std::move(keys_);
  }

 private:
  static constexpr size_t kMostRecent = 4096;
  std::vector<K> keys_, recent_;
};

// The position of `key` in a list that is not empty, with no branch to mispredict. If it is absent,
// this is the position of the last smaller key, or 0.
template <class K>
size_t PositionOf(std::span<const K> sorted, K key) {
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

// A split as cuts that never decrease. A row goes left if its key is above an even number of them,
// and right if it is above an odd number:
//
//   x <= 2          left | right                  one cut, at the key of 2
//   x in {2}        left | right | left           two cuts, just below 2 and at 2
template <class Real>
struct CutTest {
  std::span<const Key<Real>> cuts;  // Never empty.
  NodeRef left, right;
};

// Turns splits into cuts. The cuts that it returns are valid until its next call.
template <class Real>
class CutMaker {
 public:
  explicit CutMaker(const Forest& forest) : forest_(forest) {}

  // `nan_key` is the key that NaN will have. It is at either end, or else NeedsNoNanCut holds.
  CutTest<Real> ToCuts(const Split& split, Key<Real> nan_key) {
    // Nearly every split takes this short way, which a large forest's load time depends on.
    if (HasOneCut(split)) {
      one_cut_ = OneCut(split);
      const bool low_is_true = LowValuesAreTrue(split);
      if ((nan_key > one_cut_) == PrefersHighNan(split)) {
        return Oriented(split, {&one_cut_, 1}, low_is_true);
      }
    }
    bool left_is_true = CutNumbers(split);
    if (!RoutesNan(split, left_is_true, nan_key)) {
      if (nan_key == kHighestKey<Real>) {
        cuts_.push_back(kHighestKey<Real> - 1);
      } else {
        cuts_.insert(cuts_.begin(), kLowestKey<Real>);
        left_is_true = !left_is_true;
      }
    }
    if (cuts_.empty()) cuts_.push_back(kHighestKey<Real>);
    return Oriented(split, cuts_, left_is_true);
  }

  // Whether NaN, given this key, takes the child that it should with no cut of its own.
  bool NeedsNoNanCut(const Split& split, Key<Real> nan_key) {
    return RoutesNan(split, CutNumbers(split), nan_key);
  }

 private:
  static bool HasOneCut(const Split& split) {
    return split.mode <= Mode::kGt && !std::isnan(split.threshold);
  }
  static Key<Real> OneCut(const Split& split) {
    const bool strict = split.mode == Mode::kLt || split.mode == Mode::kGte;
    return strict ? Below(split.threshold) : At(split.threshold);
  }

  static CutTest<Real> Oriented(const Split& split, std::span<const Key<Real>> cuts,
                                bool left_is_true) {
    return {cuts, left_is_true ? split.if_true : split.if_false,
            left_is_true ? split.if_false : split.if_true};
  }

  // Makes the cuts for every value but NaN, and returns whether the test is true left of them all.
  bool CutNumbers(const Split& split) {
    cuts_.clear();
    if (split.mode == Mode::kMember) {
      for (const double member : forest_.SetOf(split)) Isolate(member);
    } else if (split.mode == Mode::kRanges) {
      for (const double bound : forest_.SetOf(split)) cuts_.push_back(At(bound));
    } else if (std::isnan(split.threshold)) {
      return split.mode == Mode::kNeq;
    } else if (split.mode == Mode::kEq || split.mode == Mode::kNeq) {
      Isolate(split.threshold);
    } else {
      cuts_.push_back(OneCut(split));
    }
    return LowValuesAreTrue(split);
  }

  bool RoutesNan(const Split& split, bool left_is_true, Key<Real> nan_key) const {
    bool nan_is_true = left_is_true;
    for (const Key<Real> cut : cuts_) nan_is_true ^= nan_key > cut;
    return nan_is_true == NanIsTrue(split);
  }

  // The highest key that is below a number, and the highest that is not above it. Both zeros are
  // equal as numbers, so they fall on the same side of every cut.
  static Key<Real> Below(double number) {
    const Real value = RoundUp<Real>(number);
    return KeyOf(value == 0 ? -Real{0} : value) - 1;
  }
  static Key<Real> At(double number) {
    const Real value = RoundDown<Real>(number);
    return KeyOf(value == 0 ? Real{0} : value);
  }

  // If no Real equals the number, these two cuts are equal and cancel.
  void Isolate(double number) { cuts_.insert(cuts_.end(), {Below(number), At(number)}); }

  const Forest& forest_;
  std::vector<Key<Real>> cuts_;
  Key<Real> one_cut_ = 0;
};

}  // namespace ortboost::trees
