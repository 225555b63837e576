#pragma once

#include <doctest/doctest.h>

#include "simd/targets.h"

namespace ortboost {

// Runs `body` once on each instruction set that this CPU has, and ends on the best.
template <class Body>
void ForEachTarget(Body body) {
  for (const std::string& target : simd::AvailableTargets()) {
    CAPTURE(target);
    simd::CapTarget(target);
    body();
  }
}

}  // namespace ortboost
