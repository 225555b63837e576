// The domains of other libraries whose models load unchanged.
#pragma once

#include "core/operator.h"

namespace ortboost {

inline constexpr const char* kExtendedCpuDomain = "onnx_extended.ortops.optim.cpu";

inline std::vector<std::string> FusedDomains() {
  return {kDomain, "yaourt.ortops.fused_kernel.cuda", "onnx_extended.ortops.optim.cuda"};
}

inline std::vector<std::string> SparseDomains() {
  return {kDomain, "yaourt.ortops.sparse.cpu", kExtendedCpuDomain};
}

}  // namespace ortboost
