#pragma once

#include "core/operator.h"
#include "ort/api.h"

namespace ortboost::ort {

// Tells ONNX Runtime those shapes of a node's outputs that the operator's rule can prove.
void SetOutputShapes(const OrtApi& api, const Operator& definition, OrtShapeInferContext* context);

}  // namespace ortboost::ort
