#pragma once

#include <onnxruntime/core/session/onnxruntime_c_api.h>

#include <memory>
#include <string>

#include "core/error.h"

namespace ortboost::ort {

// The version of ONNX Runtime 1.18. Every later release still serves it.
inline constexpr uint32_t kApiVersion = 18;

inline void Check(const OrtApi& api, OrtStatus* status) {
  if (!status) return;
  const std::string message = api.GetErrorMessage(status);
  api.ReleaseStatus(status);
  Fail(message);
}

// For calls whose failure only means "absent".
inline bool Succeeded(const OrtApi& api, OrtStatus* status) {
  if (!status) return true;
  api.ReleaseStatus(status);
  return false;
}

// An object of ONNX Runtime's, with the function that releases it.
template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

}  // namespace ortboost::ort
