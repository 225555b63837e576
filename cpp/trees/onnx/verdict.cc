#include "trees/onnx/verdict.h"

#include <algorithm>

#include "core/error.h"

namespace ortboost::trees {
namespace {

constexpr std::string_view kRegressor = "TreeEnsembleRegressor";
constexpr std::string_view kClassifier = "TreeEnsembleClassifier";
constexpr std::string_view kEnsemble = "TreeEnsemble";

// ONNX Runtime loads a tree by recursion, and overflows its stack somewhere beyond this depth.
constexpr size_t kStockDepth = 2000;

NodeContent ReadNode(std::string_view op_type, const TreeAttributes& attributes) {
  if (op_type == kRegressor) return ReadRegressor(attributes);
  if (op_type == kClassifier) return ReadClassifier(attributes);
  Require(op_type == kEnsemble, Printable(op_type), " is not one of ONNX's tree operators");
  return ReadEnsemble(attributes);
}

// For a TreeEnsemble whose lists have been checked.
bool SharesSplits(const TreeAttributes& attributes) {
  std::vector<bool> has_parent(attributes.Ints("nodes_featureids").size());
  for (const std::string side : {"true", "false"}) {
    const auto children = attributes.Ints(("nodes_" + side + "nodeids").c_str());
    const auto is_leaf = attributes.Ints(("nodes_" + side + "leafs").c_str());
    for (size_t i = 0; i < children.size(); ++i) {
      if (is_leaf[i] != 0) continue;
      if (has_parent[children[i]]) return true;
      has_parent[children[i]] = true;
    }
  }
  return false;
}

std::string WhyStockCannotRun(std::string_view op_type, const TreeAttributes& attributes,
                              const NodeContent& content, const NodeSetting& setting) {
  if (setting.expects_float64_scores && op_type != kEnsemble) {
    return "it refuses float64 scores from this operator";
  }
  const bool reads_integers =
      setting.input_type == DType::kInt32 || setting.input_type == DType::kInt64;
  if (reads_integers && op_type != kClassifier) return "it refuses integer inputs to this operator";
  if (content.depth > kStockDepth) {
    return Concatenate("a tree ", WithSeparators(content.depth), " deep can overflow its stack");
  }
  const std::vector<uint32_t>& set_bounds = content.forest.sets.bounds;
  if (std::ranges::adjacent_find(set_bounds) != set_bounds.end()) {
    return "an empty set can crash it";
  }
  if (op_type == kEnsemble && SharesSplits(attributes)) {
    return "it refuses or unfolds a split with several parents";
  }
  return {};
}

}  // namespace

Verdict JudgeNode(std::string_view op_type, const TreeAttributes& attributes,
                  const NodeSetting& setting) {
  NodeContent content = ReadNode(op_type, attributes);
  const bool is_misread = IsMisreadByOrt(content.forest, content.head);
  if (is_misread && !setting.allows_corrections) {
    content.Dispute("a two-class form, and corrections are off");
  }
  Outcome outcome = is_misread ? Outcome::kCorrected : Outcome::kReplaced;
  if (!content.dispute.empty()) outcome = Outcome::kLeft;
  // TreeEnsemble's scores have the type of its numbers.
  const bool has_float64_scores =
      op_type == kEnsemble ? content.forest.NeedsFloat64Input() : setting.expects_float64_scores;
  std::string stock_cannot_run = WhyStockCannotRun(op_type, attributes, content, setting);
  return {BuildModel(std::move(content.forest), content.head), outcome, std::move(content.dispute),
          std::move(stock_cannot_run), has_float64_scores};
}

bool IsMisreadByOrt(const Forest& forest, const OnnxHead& head) {
  return head.labels.size() == 2 &&
         (head.form == ScoreForm::kPerClass || !HasNegativeWeights(forest));
}

}  // namespace ortboost::trees
