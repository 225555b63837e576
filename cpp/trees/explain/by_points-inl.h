// The SHAP kernel for one row: each vector lane holds a quadrature point.
#if defined(ORTBOOST_TREES_EXPLAIN_BY_POINTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_EXPLAIN_BY_POINTS_INL_H
#undef ORTBOOST_TREES_EXPLAIN_BY_POINTS_INL_H
#else
#define ORTBOOST_TREES_EXPLAIN_BY_POINTS_INL_H
#endif

#include <hwy/highway.h>

#include "trees/explain/knowledge-inl.h"
#include "trees/explain/plan.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

// With one vector's work at each node, a mispredicted branch would cost as much as the node, and so
// would waiting for the node before. So this goes level by level, in loops that have no branch.
class ByPoints {
 public:
  static constexpr size_t kRows = 1;

  // The floats of working memory that a tree needs.
  static size_t CountFloats(size_t nodes) { return nodes * (2 * Quadrature::kPadding + 2); }

  explicit ByPoints(float* floats) : floats_(floats) {}

  void Credit(const SoftTree& tree, const RowMask* masks, float* slots) const {
    if (tree.quadrature->count <= 4) return Run(hn::FixedTag<float, 4>(), tree, masks, slots);
    Run(hn::CappedTag<float, Quadrature::kPadding>(), tree, masks, slots);
  }

  void Credit(const TableTree& tree, const RowMask* masks, float* slots) const {
    size_t pattern = 0;
    for (size_t i = tree.tests.size() - 1; i > 0; --i) pattern = 2 * pattern + masks[2 * i + 1] % 2;
    const float* values = &tree.values[pattern * tree.slots.size()];
    for (const uint32_t slot : tree.slots) slots[slot] += *values++;
  }

 private:
  static HWY_INLINE float PullOf(const SoftNode& node, const RowMask* own_masks) {
    const auto keep = [](float pull, RowMask mask)
                          HWY_ATTR { return hwy::BitCastScalar<uint32_t>(pull) & uint32_t(mask); };
    return hwy::BitCastScalar<float>(keep(node.left_pull, own_masks[0]) |
                                     keep(node.right_pull, own_masks[1]));
  }

  template <class D>
  void Run(D d, const SoftTree& tree, const RowMask* masks, float* slots) const {
    constexpr size_t kLanes = hn::MaxLanes(D());
    const SoftNode* const nodes = tree.nodes.data();
    const size_t count = tree.nodes.size();
    const auto inner_nodes = std::span(tree.by_level).first(tree.first_twig);
    const auto twigs = std::span(tree.by_level).subspan(tree.first_twig);
    // A node's reach ends as what it adds to its rate, and its chance as its value.
    float* const reaches = floats_;
    float* const values = reaches + count * kLanes;
    float* const pulls = values + count * kLanes;
    float* const rates = pulls + count;
    const auto get = [d](const float* cells, size_t i)
                         HWY_ATTR { return hn::Load(d, cells + i * kLanes); };
    const auto put = [d](float* cells, size_t i, hn::Vec<D> numbers)
                         HWY_ATTR { hn::Store(numbers, d, cells + i * kLanes); };

    put(values, SoftNode::kLeaf, hn::Zero(d));
    const Quadrature& quadrature = *tree.quadrature;
    for (size_t point = 0; point < quadrature.count; point += kLanes) {
      const auto t = hn::LoadU(d, &quadrature.points[point]);
      put(reaches, SoftTree::kRoot, hn::LoadU(d, &quadrature.weights[point]));
      for (const size_t i : inner_nodes) {
        const SoftNode node = nodes[i];
        const Knowledge knowledge(d, t, node.earlier_share);
        const float pull = pulls[i] = PullOf(node, masks + 2 * i);
        const auto chance =
            hn::Add(hn::Set(d, node.share), hn::Mul(hn::Set(d, pull), knowledge.known));
        const auto reach = get(reaches, i), first = hn::Mul(reach, chance);
        put(reaches, node.first, first);
        put(reaches, node.second, hn::Sub(reach, first));
        put(reaches, i, hn::Mul(reach, knowledge.slope));
        put(values, i, chance);
      }
      for (const size_t i : twigs) {
        const SoftNode node = nodes[i];
        const Knowledge knowledge(d, t, node.earlier_share);
        const float pull = pulls[i] = PullOf(node, masks + 2 * i);
        put(reaches, i, hn::Mul(get(reaches, i), knowledge.slope));
        put(values, i, hn::Add(hn::Set(d, node.base), hn::Mul(hn::Set(d, pull), knowledge.known)));
      }
      for (size_t place = inner_nodes.size(); place-- > 0;) {
        const size_t i = inner_nodes[place];
        const SoftNode node = nodes[i];
        const auto second = get(values, node.second);
        const auto difference =
            hn::Add(hn::Sub(get(values, node.first), second), hn::Set(d, node.gap));
        const auto step = hn::Mul(get(values, i), difference);
        put(values, i, hn::Add(hn::Add(second, hn::Set(d, node.base)), step));
        put(reaches, i, hn::Mul(get(reaches, i), difference));
      }

      const auto rate_of = [&](size_t i) HWY_ATTR {
        const float* const parts = reaches + i * kLanes;
        float rate = point == 0 ? parts[0] : rates[i] + parts[0];
        for (size_t lane = 1; lane < kLanes; ++lane) rate += parts[lane];
        return rate;
      };
      if (point + kLanes < quadrature.count) {
        for (size_t i = SoftTree::kRoot; i < count; ++i) rates[i] = rate_of(i);
        continue;
      }
      for (size_t i = count - 1; i >= SoftTree::kRoot; --i) {
        slots[nodes[i].slot] += pulls[i] * rate_of(i);
      }
    }
  }

  float* floats_;
};

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
