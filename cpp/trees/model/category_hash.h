#pragma once

#include <cstdint>
#include <string_view>

namespace ortboost::trees {

// Version 1.0 of CityHash64. Later versions give other results.
uint64_t CityHash64(std::string_view text);

// What CatBoost knows a category by.
inline int32_t HashCategory(std::string_view text) { return int32_t(CityHash64(text)); }

}  // namespace ortboost::trees
