// What each fuzz target defines. It may refuse its input with an Error; anything else is a finding.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

namespace ortboost::fuzz {

void Exercise(std::span<const uint8_t> input);

inline void Expect(bool condition, const char* promise) {
  if (condition) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

}  // namespace ortboost::fuzz
