// The bytes that a rewritten model stores. docs/reference/forest-format.md specifies them.
#pragma once

#include "trees/model/model.h"

namespace ortboost::trees {

inline constexpr uint32_t kNewestFormat = 2;

// Writes the oldest format that can hold the model, so that as many releases as possible open it.
std::vector<uint8_t> Encode(const Model& model);

enum class Sections {
  kAll,
  kForPrediction,  // Covers, leaf numbers and notes are passed over, and cost no time.
};

// Accepts any bytes: the result is valid, or it throws. Memory is linear in their number.
Model Decode(std::span<const uint8_t> bytes, Sections sections = Sections::kAll);

// Writes the checksums that the other bytes call for, or throws if a section is cut short. Fuzzers
// use it to get past those checks.
void Seal(std::span<uint8_t> bytes);

}  // namespace ortboost::trees
