// Arrow's decimals of 128 bits. Each is an integer that stands for itself times 10^-scale.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace ortboost::trees {

// Their format is "d:precision,scale", perhaps followed by ",128". Any other gives nothing, and so
// does a scale of more places than 128 bits have.
std::optional<int> ScaleOfDecimal128(std::string_view format);

// Writes the nearest float64 to each cell from `first` on. So a whole number stays whole, however
// many places its type has, and is still found among a column's categories.
void ReadDecimals(const void* cells, size_t first, int scale, std::span<double> out);

}  // namespace ortboost::trees
