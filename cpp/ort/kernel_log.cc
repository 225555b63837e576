#include "ort/kernel_log.h"

namespace {

thread_local std::vector<ortboost::ort::CreatedKernel>* current_log = nullptr;

}  // namespace

void ortboost::ort::Log(const CreatedKernel& created) {
  if (current_log) current_log->push_back(created);
}

void OrtboostLogKernels(std::vector<ortboost::ort::CreatedKernel>* log) { current_log = log; }
