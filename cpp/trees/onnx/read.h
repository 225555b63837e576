// Reading ONNX's tree operators. A malformed node throws; one whose meaning is in dispute is read
// as the specification has it, and the caller decides what to do with it.
#pragma once

#include <string>

#include "core/operator.h"
#include "trees/model/forest.h"

namespace ortboost::trees {

struct Reading {
  Forest forest;
  std::string dispute;  // Why runtimes disagree on this node; empty if they do not.
  size_t depth = 0;     // The most splits on any path, as the node lists them.

  void Dispute(std::string reason) {
    if (dispute.empty()) dispute = std::move(reason);
  }
};

// TreeEnsembleRegressor and TreeEnsembleClassifier of ai.onnx.ml 1 to 4. Lists of strings do not
// cross this interface: `nodes_modes` is one string joined by commas, and the labels are those of
// `classlabels_int64s`.
Reading ReadRegressor(const Attributes& attributes);
Reading ReadClassifier(const Attributes& attributes);

// TreeEnsemble of ai.onnx.ml 5.
Reading ReadEnsemble(const Attributes& attributes);

}  // namespace ortboost::trees
