#include "trees/kernels/common/unfolded_tree.h"

#include <algorithm>
#include <bit>

namespace ortboost::trees {

UnfoldedTree::UnfoldedTree(const Forest& forest, NodeRef root,
                           const std::function<NumberedTest(const Split&)>& number)
    : nodes_{{root}} {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (!nodes_[i].IsSplit()) continue;
    const NumberedTest split = number(forest.splits[nodes_[i].ref]);
    nodes_[i].test = split.test;
    nodes_[i].left = nodes_.size();
    nodes_.push_back({split.left});
    nodes_.push_back({split.right});
  }
  // Children follow their parents, so sizes are added up backwards and numbers handed down
  // forwards.
  for (size_t i = nodes_.size(); i-- > 0;) {
    Node& node = nodes_[i];
    if (!node.IsSplit()) continue;
    node.leaves = Left(node).leaves + Right(node).leaves;
    node.levels = 1 + std::max(Left(node).levels, Right(node).levels);
  }
  for (const Node& node : nodes_) {
    if (!node.IsSplit()) continue;
    nodes_[node.left].first_leaf = node.first_leaf;
    nodes_[node.left + 1].first_leaf = node.first_leaf + Left(node).leaves;
  }
}

bool UnfoldedTree::IsSymmetric() const {
  if (!std::has_single_bit(root().leaves)) return false;
  for (size_t i = 0; i + 1 < root().leaves; ++i) {
    const size_t first_of_level = std::bit_floor(i + 1) - 1;
    if (!nodes_[i].IsSplit() || nodes_[i].test != nodes_[first_of_level].test) return false;
  }
  return true;
}

std::vector<NodeRef> UnfoldedTree::Leaves() const {
  std::vector<NodeRef> leaves(root().leaves);
  for (const Node& node : nodes_) {
    if (!node.IsSplit()) leaves[node.first_leaf] = node.ref;
  }
  return leaves;
}

UnfoldedTree::Padded UnfoldedTree::Pad(size_t levels) const {
  const size_t splits = (size_t{1} << levels) - 1;
  std::vector<const Node*> places(2 * splits + 1, &root());
  for (size_t i = 0; i < splits; ++i) {
    const Node& node = *places[i];
    places[2 * i + 1] = node.IsSplit() ? &Left(node) : &node;
    places[2 * i + 2] = node.IsSplit() ? &Right(node) : &node;
    if (!node.IsSplit()) places[i] = nullptr;
  }
  std::vector<NodeRef> leaves(splits + 1);
  for (size_t i = 0; i < leaves.size(); ++i) leaves[i] = places[splits + i]->ref;
  places.resize(splits);
  return {std::move(places), std::move(leaves)};
}

}  // namespace ortboost::trees
