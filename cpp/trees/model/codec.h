// The bytes that a rewritten model stores. docs/reference/forest-format.md specifies them.
#pragma once

#include "trees/model/forest.h"

namespace ortboost::trees {

inline constexpr uint32_t kFormatVersion = 1;

std::vector<uint8_t> Encode(const Forest& forest);

// Accepts any bytes: the result is valid, or it throws. Memory is linear in their number.
Forest Decode(std::span<const uint8_t> bytes);

// Writes the checksum that the other bytes call for. Fuzzers use it to get past that check.
void Seal(std::span<uint8_t> bytes);

}  // namespace ortboost::trees
