// What becomes of one of ONNX's tree nodes. docs/guide/answers.md tells users the same.
#pragma once

#include "trees/onnx/read.h"

namespace ortboost::trees {

enum class Outcome {
  kReplaced,
  kCorrected,  // Replaced, in a form that some release of ONNX Runtime misreads.
  kLeft,
};

// What matters about a node, beyond its attributes.
struct NodeSetting {
  bool allows_corrections = true;
  DType input_type = DType::kAny;  // If the graph declares one.
  // Some exports treat the scores as float64, although the older operators return float32.
  bool expects_float64_scores = false;
};

struct Verdict {
  Model model;
  Outcome outcome;
  std::string why_left;
  // Why stock ONNX Runtime refuses the node or could crash on it. Empty if it runs the node.
  std::string stock_cannot_run;
  bool has_float64_scores;
};

// Throws for a malformed node.
Verdict JudgeNode(std::string_view op_type, const TreeAttributes& attributes,
                  const NodeSetting& setting);

// True for the two-class forms that some release of ONNX Runtime misreads.
bool IsMisreadByOrt(const Forest& forest, const OnnxHead& head);

}  // namespace ortboost::trees
