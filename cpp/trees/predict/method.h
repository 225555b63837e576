#pragma once

namespace ortboost::trees {

// Every method gives the same margins, bit for bit. Users get kAutomatic, and the others serve
// tests and checks.
enum class Method {
  kAutomatic,
  kOracle,
  kScan,   // If the trees are small enough.
  kSweep,  // Wherever they are.
  kWalkByRow,
  kWalkByTree,
  kWalkByRowUnconverted,
  kWalkByTreeUnconverted,
};

}  // namespace ortboost::trees
