#pragma once

#include "trees/model/model.h"
#include "trees/trainers/document.h"
#include "trees/trainers/options.h"

namespace ortboost::trees {

ModelParts ReadXgboost(const Document& document, const ReadOptions& options);

}  // namespace ortboost::trees
