// The files of XGBoost, LightGBM and CatBoost. There is a folder of seeds for each format.
#include <algorithm>

#include "fuzz/target.h"
#include "simd/targets.h"
#include "trees/storage/codec.h"
#include "trees/trainers/read.h"

namespace ortboost::fuzz {

void Exercise(std::span<const uint8_t> input) {
  using namespace trees;
  // Reading is the same on every instruction set.
  static const std::string kFirstTarget = simd::ActiveTarget();
  if (simd::ActiveTarget() != kFirstTarget) return;

  const std::string_view content(reinterpret_cast<const char*>(input.data()), input.size());
  ReadOptions options{.wrapper = Wrapper(input.size() % 4)};
  if (content.find("learner") < 32 && input.size() % 3 == 0) options.missing = 1;
  std::vector<uint8_t> stored;
  try {
    stored = Encode(ReadTrainerFile(content, options));
  } catch (const Error& error) {
    const auto is_printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
    Expect(std::ranges::all_of(std::string_view(error.what()), is_printable),
           "an error is one line of plain text");
    throw;
  }
  try {
    Decode(stored);
  } catch (const Error&) {
    Expect(false, "a model that was read can be stored");
  }
}

}  // namespace ortboost::fuzz
