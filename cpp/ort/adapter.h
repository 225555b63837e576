#pragma once

#include "core/operator.h"
#include "ort/api.h"

namespace ortboost::ort {

// Which of an Operator's factories makes the kernels.
enum class Placement { kCpu, kOffloaded, kCuda };

// Presents an Operator to ONNX Runtime, and turns every exception into a status.
// ONNX Runtime keeps raw pointers to it, so it must live as long as the process.
class CustomOp : public OrtCustomOp {
 public:
  CustomOp(const OrtApi& api, Operator definition, Placement placement);

  const OrtApi& api() const { return api_; }
  const Operator& definition() const { return definition_; }
  Placement placement() const { return placement_; }

 private:
  const OrtApi& api_;
  Operator definition_;
  Placement placement_;
};

}  // namespace ortboost::ort
