// Reading ONNX's tree operators. A malformed node throws. One whose meaning is in dispute is read
// as the specification has it, and verdict.h decides what becomes of it.
#pragma once

#include <string>
#include <string_view>

#include "core/operator.h"
#include "trees/model/onnx_head.h"

namespace ortboost::trees {

// ONNX Runtime shows a kernel no list of strings, so Attributes has none.
class TreeAttributes : public Attributes {
 public:
  virtual std::vector<std::string_view> Strings(const char* name) const = 0;
};

struct NodeContent {
  Forest forest;  // Arranged.
  OnnxHead head;
  std::string dispute;  // Why runtimes disagree on this node. Empty if they do not.
  size_t depth = 0;     // The most splits on any path, as the node lists them.

  void Dispute(std::string reason) {
    if (dispute.empty()) dispute = std::move(reason);
  }
};

// TreeEnsembleRegressor and TreeEnsembleClassifier of ai.onnx.ml 1 to 4. Labels that are strings
// are read as 0, 1, 2 and so on.
NodeContent ReadRegressor(const TreeAttributes& attributes);
NodeContent ReadClassifier(const TreeAttributes& attributes);

// TreeEnsemble of ai.onnx.ml 5.
NodeContent ReadEnsemble(const TreeAttributes& attributes);

// How to read two classes that have one sum: as a probability where nothing suggests a margin.
ScoreForm FormOfOneSum(const Forest& forest, Transform transform);

}  // namespace ortboost::trees
