// Gauss-Legendre quadrature on [0, 1]: a weighted sum over n points that equals the integral of any
// polynomial of a degree below 2n.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

namespace ortboost::trees {

// The points that a tree needs, if its paths have up to this many different players. The
// integrand's degree is one less, so half as many points are exact. From 37 players on, fewer are
// as good: with 3 * sqrt(players) of them, no t^a (1 - t)^b of that degree is off by float32's
// rounding.
inline size_t CountPoints(size_t players) {
  return std::min((players + 1) / 2, size_t(std::ceil(3 * std::sqrt(double(players)))));
}

struct Quadrature {
  // The lists are padded to a multiple of this, with points that have no weight.
  static constexpr size_t kPadding = 8;

  // The weights sum to `scale`.
  Quadrature(size_t point_count, double scale)
      : count(point_count),
        points((count + kPadding - 1) / kPadding * kPadding, 0.5F),
        weights(points.size()) {
    for (size_t i = 0; i < count; ++i) {
      // The points are the roots of a Legendre polynomial, which Newton's method finds from here.
      double x = std::cos(std::numbers::pi * (double(i) + 0.75) / (double(count) + 0.5));
      for (int step = 0; step < 6; ++step) {
        const auto [value, slope] = Legendre(x);
        x -= value / slope;
      }
      const double slope = Legendre(x).second;
      points[i] = float((1 - x) / 2);
      weights[i] = float(scale / ((1 - x * x) * slope * slope));
    }
  }

  size_t count;
  std::vector<float> points, weights;

 private:
  // The polynomial of degree `count`, and its derivative.
  std::pair<double, double> Legendre(double x) const {
    double lower = 1, value = x;
    for (size_t degree = 2; degree <= count; ++degree) {
      const auto n = double(degree);
      lower = std::exchange(value, ((2 * n - 1) * x * value - (n - 1) * lower) / n);
    }
    return {value, double(count) * (x * value - lower) / (x * x - 1)};
  }
};

}  // namespace ortboost::trees
