#pragma once

#include "core/operator.h"
#include "ort/api.h"

namespace ortboost::ort {

// Presents an Operator to ONNX Runtime, and turns every exception into a status.
// ONNX Runtime keeps raw pointers to it, so it must live as long as the process.
class CustomOp : public OrtCustomOp {
 public:
  CustomOp(const OrtApi& api, Operator definition);

  const OrtApi& api() const { return api_; }
  const Operator& definition() const { return definition_; }

 private:
  const OrtApi& api_;
  Operator definition_;
};

}  // namespace ortboost::ort
