#include "simd/targets.h"

#include "core/error.h"
#include "tests/each_target.h"

namespace ortboost::simd {

TEST_CASE("each available target can be selected") {
  std::vector<std::string> selected;
  ForEachTarget([&] { selected.push_back(ActiveTarget()); });
  CHECK(selected == AvailableTargets());
  CHECK(selected.front() == "baseline");
}

TEST_CASE("an unknown target is refused with the choices") {
  CHECK_THROWS_WITH_AS(CapTarget("mmx"), doctest::Contains("baseline"), Error);
}

}  // namespace ortboost::simd
