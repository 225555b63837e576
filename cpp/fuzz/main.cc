// Runs a target on each instruction set: for libFuzzer, or without it on a folder of kept inputs.
#include <filesystem>
#include <fstream>
#include <vector>

#include "core/error.h"
#include "fuzz/target.h"
#include "simd/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    for (const std::string& target : ortboost::simd::AvailableTargets()) {
      ortboost::simd::CapTarget(target);
      ortboost::fuzz::Exercise({data, size});
    }
  } catch (const ortboost::Error& error) {
    ortboost::fuzz::Expect(*error.what() != '\0', "a refusal gives a reason");
  }
  return 0;
}

#ifndef ORTBOOST_LIBFUZZER
int main(int, char** arguments) {  // NOLINT(bugprone-exception-escape): that fails the test.
  for (const auto& entry : std::filesystem::directory_iterator(arguments[1])) {
    std::fprintf(stderr, "%s\n", entry.path().c_str());
    std::ifstream file(entry.path(), std::ios::binary);
    const std::vector<uint8_t> input(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
}
#endif
