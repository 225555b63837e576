// Where a split sends each value. Trainers bend their plain tests in many ways: they truncate
// categories, flush tiny numbers to zero, and read some numbers as missing. All of that comes down
// to stretches of the number line, which go left and right in turn:
//
//                                                           bounds
//   x <= 5                      L L L L L L L L R R         5
//   and 0 is missing, so right  L L L R L L L L R R         just below 0, 0, 5
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

namespace ortboost::trees {

enum class Side : bool { kLeft, kRight };

constexpr Side Opposite(Side side) { return side == Side::kLeft ? Side::kRight : Side::kLeft; }

// Real is the type that the trainer compares in.
template <class Real>
class Routing {
 public:
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

  static Real JustBelow(Real value) { return std::nextafter(value, -kInfinity); }

  // Starts again, with all numbers on one side.
  void Reset(Side numbers, Side missing) {
    lowest_ = numbers;
    missing_ = missing;
    bounds_.clear();
  }

  // Sends the numbers from `from` to `to`, both included, to one side. It takes constant time if
  // they lie beyond those of all earlier calls.
  void Send(Real from, Real to, Side side) {
    const Side side_after = SideAbove(to);
    while (!bounds_.empty() && bounds_.back() > to) {
      later_bounds_.push_back(bounds_.back());
      bounds_.pop_back();
    }
    if (from == -kInfinity) {
      Reset(side, missing_);
    } else {
      const Real below = JustBelow(from);
      while (!bounds_.empty() && bounds_.back() >= below) bounds_.pop_back();
      if (SideAfter(bounds_.size()) != side) bounds_.push_back(below);
    }
    if (side_after != side && to != kInfinity) bounds_.push_back(to);
    bounds_.insert(bounds_.end(), later_bounds_.rbegin(), later_bounds_.rend());
    later_bounds_.clear();
  }

  // The side of the numbers up to the first bound. Each bound is the last number of a stretch.
  Side lowest() const { return lowest_; }
  Side missing() const { return missing_; }
  std::span<const double> bounds() const { return bounds_; }

 private:
  Side SideAfter(size_t bounds) const { return bounds % 2 == 0 ? lowest_ : Opposite(lowest_); }
  Side SideAbove(Real value) const {
    size_t passed = bounds_.size();
    while (passed > 0 && bounds_[passed - 1] > value) --passed;
    return SideAfter(passed);
  }

  Side lowest_ = Side::kLeft, missing_ = Side::kLeft;
  std::vector<double> bounds_, later_bounds_;
};

}  // namespace ortboost::trees
