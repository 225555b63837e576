#include "trees/model/lines.h"

#include <utility>

#include "core/error.h"

namespace ortboost::trees {
namespace {

class TreeWriter {
 public:
  TreeWriter(const PiecewiseLine& line, Forest& forest) : line_(line), forest_(forest) {}

  NodeRef AddTree() {
    const size_t pieces = line_.bounds.size() + 1;
    Require(line_.constants.size() == pieces && line_.slopes.size() == pieces,
            "a line needs a constant and a slope for each of its ", pieces, " pieces");
    const NodeRef numbers = AddPieces(0, pieces - 1);
    if (pieces == 1 && line_.slopes[0] != 0) return numbers;  // Its fallback takes care of NaN.
    return AddSplit(std::numeric_limits<double>::infinity(), numbers, AddLeaf(line_.if_missing, 0));
  }

 private:
  NodeRef AddPieces(size_t first, size_t last) {
    if (first == last) return AddLeaf(line_.constants[first], line_.slopes[first]);
    const size_t middle = (first + last) / 2;
    const NodeRef below = AddPieces(first, middle), above = AddPieces(middle + 1, last);
    return AddSplit(line_.bounds[middle], below, above);
  }

  NodeRef AddSplit(double bound, NodeRef below, NodeRef others) {
    forest_.splits.push_back({{bound}, line_.feature, below, others, Mode::kLeq, false});
    return NodeRef(forest_.splits.size() - 1);
  }

  NodeRef AddLeaf(double constant, double slope) {
    forest_.leaves.items.push_back({line_.output, constant});
    forest_.leaves.Close();
    if (slope != 0) forest_.linear.terms.items.push_back({line_.feature, slope});
    forest_.linear.terms.Close();
    forest_.linear.fallbacks.push_back(line_.if_missing);
    return LeafRef(forest_.leaves.size() - 1);
  }

  const PiecewiseLine& line_;
  Forest& forest_;
};

}  // namespace

Forest SumOfLines(std::span<const PiecewiseLine> lines, std::vector<double> start_values,
                  Precision input) {
  Forest forest;
  forest.outputs = uint32_t(start_values.size());
  forest.start_values = std::move(start_values);
  forest.precisions = {input, Precision::kFloat64, Precision::kFloat64};
  for (const PiecewiseLine& line : lines)
    forest.roots.push_back(TreeWriter(line, forest).AddTree());
  if (lines.empty()) {  // A forest needs a tree, so it gets one leaf with no vote.
    forest.leaves.Close();
    forest.roots.push_back(LeafRef(0));
  }
  if (forest.linear.terms.items.empty()) forest.linear = {};  // Constant leaves are faster.
  return forest;
}

}  // namespace ortboost::trees
