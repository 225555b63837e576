#pragma once

#include <string_view>

#include "trees/model/model.h"
#include "trees/trainers/options.h"

namespace ortboost::trees {

ModelParts ReadLightgbm(std::string_view text, const ReadOptions& options);

}  // namespace ortboost::trees
