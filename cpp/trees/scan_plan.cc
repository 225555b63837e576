#include <algorithm>

#include "trees/scan.h"

namespace ortboost::trees {
namespace {

constexpr size_t kCutsPerByte = 255;

// It starts from the walk's nodes, in which every test is already one cut.
template <class Real, class Node>
class ScanPlanner {
 public:
  ScanPlanner(const WalkPlan<Real>& walk, std::span<const Node> nodes)
      : walk_(walk), nodes_(nodes) {}

  std::optional<ScanPlan<Real>> Plan() && {
    if (!ChooseBytes()) return std::nullopt;
    for (size_t tree = 0; tree < walk_.trees.size(); ++tree) {
      if (tree > 0 && tree % kScanTrees == 0) plan_.groups.Close();
      if (!AddTree(walk_.trees[tree].root, tree % kScanTrees)) return std::nullopt;
    }
    plan_.groups.Close();
    return std::move(plan_);
  }

 private:
  bool ChooseBytes() {
    std::vector<std::vector<UnsignedKey<Real>>> by_column(walk_.columns.size());
    for (const Node& node : nodes_) {
      if (node.jump) by_column[node.place / kGroupRows].push_back(node.cut);
    }
    for (size_t column = 0; column < by_column.size(); ++column) {
      std::vector<UnsignedKey<Real>>& cuts = by_column[column];
      std::ranges::sort(cuts);
      cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
      first_byte_.push_back(plan_.bytes.size());
      for (size_t first = 0; first < cuts.size(); first += kCutsPerByte) {
        if (plan_.bytes.size() == kMaxRankBytes) return false;
        plan_.bytes.push_back(walk_.columns[column]);
        AddSearch(std::span(cuts).subspan(first));
      }
      sorted_.Append(cuts);
    }
    return !plan_.bytes.empty();
  }

  void AddSearch(std::span<const UnsignedKey<Real>> sorted) {
    plan_.cuts.push_back(0);
    for (size_t stride = kCutsPerByte + 1; stride > 1; stride /= 2) {
      for (size_t cut = stride / 2 - 1; cut < kCutsPerByte; cut += stride) {
        plan_.cuts.push_back(cut < sorted.size() ? sorted[cut] : Unsigned<Real>(kHighestKey<Real>));
      }
    }
  }

  bool AddTree(size_t root, size_t lane) {
    constexpr size_t kNoParent = SIZE_MAX;
    std::vector<ScanStep>& steps = plan_.groups.items;
    size_t next_step = plan_.groups.bounds.back(), leaves = 0;
    // Each node comes with the step of which it is the right child.
    for (std::vector<std::pair<size_t, size_t>> stack = {{root, kNoParent}}; !stack.empty();) {
      const auto [at, parent] = stack.back();
      stack.pop_back();
      if (leaves == kMaxScanLeaves) return false;
      if (parent != kNoParent) steps[parent].first_right_leaf[lane] = leaves;
      const Node& node = nodes_[at];
      if (!node.jump) {
        plan_.tokens.items.push_back(node.cut);
        ++leaves;
        continue;
      }
      const size_t column = node.place / kGroupRows;
      const size_t rank = CountBelow(sorted_[column], node.cut);
      ScanStep& step = next_step < steps.size() ? steps[next_step] : steps.emplace_back();
      step.byte[lane] = first_byte_[column] + rank / kCutsPerByte;
      step.rank[lane] = int8_t(int(rank % kCutsPerByte) - 128);
      step.first_leaf[lane] = leaves;
      stack.insert(stack.end(), {{at + node.jump + 1, next_step++}, {at + node.jump, kNoParent}});
    }
    plan_.tokens.Close();
    return true;
  }

  const WalkPlan<Real>& walk_;
  std::span<const Node> nodes_;
  ScanPlan<Real> plan_;
  Lists<UnsignedKey<Real>> sorted_;  // Per column.
  std::vector<size_t> first_byte_;
};

}  // namespace

template <class Real>
std::optional<ScanPlan<Real>> ScanPlan<Real>::From(const WalkPlan<Real>& walk) {
  const auto too_large = [](const WalkTree& tree) { return tree.nodes >= 2 * kMaxScanLeaves; };
  if (walk.columns.size() > kMaxRankBytes + 1 || std::ranges::any_of(walk.trees, too_large)) {
    return std::nullopt;
  }
  const auto plan = [&]<class Node>(const std::vector<Node>& nodes) {
    return ScanPlanner<Real, Node>(walk, nodes).Plan();
  };
  return std::visit(plan, walk.nodes);
}

template struct ScanPlan<float>;
template struct ScanPlan<double>;

}  // namespace ortboost::trees
