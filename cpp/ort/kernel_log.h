// Lets the Python module find the kernels that ONNX Runtime creates for a session. It can then call
// one directly, and need not pack the same forest a second time.
//
// This is no public interface. It passes C++ types, so both sides must come from one build.
#pragma once

#include "core/operator.h"
#include "core/platform.h"

namespace ortboost::ort {

struct CreatedKernel {
  std::shared_ptr<const Kernel> kernel;
  std::vector<Parameter> outputs;
};

// Adds the kernel to the calling thread's log, if it keeps one.
void Log(const CreatedKernel& created);

}  // namespace ortboost::ort

// Makes the calling thread keep this log from now on, or none if it is null.
ORTBOOST_EXPORT void OrtboostLogKernels(std::vector<ortboost::ort::CreatedKernel>* log);
