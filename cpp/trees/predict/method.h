#pragma once

namespace ortboost::trees {

// Every method gives the same margins, bit for bit. Users get kAutomatic, and the others serve
// tests and checks. Trees that are too large for the scan or the sweep are walked.
enum class Method {
  kAutomatic,
  kOracle,
  kScan,
  kSweep,
  kWalkByRow,
  kWalkByTree,
  kWalkInPlace,
};

}  // namespace ortboost::trees
