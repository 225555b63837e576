// Reading the files of XGBoost, LightGBM and CatBoost. They are told apart by their content.
#pragma once

#include <string_view>

#include "trees/model/model.h"
#include "trees/trainers/options.h"

namespace ortboost::trees {

// Whether ReadTrainerFile can read a file that starts so, or can say how to get one that it reads,
// as it does for a pickle. It looks at no more than the first 1,024 bytes.
bool IsTrainerFile(std::string_view start);

// Throws an error of one line, which speaks of the file as "it".
Model ReadTrainerFile(std::string_view content, const ReadOptions& options = {});

}  // namespace ortboost::trees
