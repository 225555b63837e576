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

// With one vector's work at each node, a mispredicted branch would cost as much as the node. So
// this treats all nodes alike, in one loop from the root on and one back to it.
class ByPoints {
 public:
  static constexpr size_t kRows = 1;

  // The floats of working memory that a tree needs.
  static size_t CountFloats(size_t nodes) { return nodes * (3 * Quadrature::kPadding + 2); }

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
  template <class D>
  void Run(D d, const SoftTree& tree, const RowMask* masks, float* slots) const {
    constexpr size_t kLanes = hn::MaxLanes(D());
    const SoftNode* const nodes = tree.nodes.data();
    const size_t count = tree.nodes.size();
    float* const reaches = floats_;
    float* const chances = reaches + count * kLanes;
    float* const values = chances + count * kLanes;
    float* const pulls = values + count * kLanes;
    float* const rates = pulls + count;
    const auto get = [d](const float* cells, size_t i)
                         HWY_ATTR { return hn::Load(d, cells + i * kLanes); };
    const auto put = [d](float* cells, size_t i, hn::Vec<D> numbers)
                         HWY_ATTR { hn::Store(numbers, d, cells + i * kLanes); };

    for (size_t i = SoftTree::kRoot; i < count; ++i) {
      const auto keep = [&](float pull, size_t side) HWY_ATTR {
        return hwy::BitCastScalar<uint32_t>(pull) & uint32_t(masks[2 * i + side]);
      };
      pulls[i] =
          hwy::BitCastScalar<float>(keep(nodes[i].left_pull, 0) | keep(nodes[i].right_pull, 1));
      rates[i] = 0;
    }
    put(values, SoftNode::kLeaf, hn::Zero(d));
    const Quadrature& quadrature = *tree.quadrature;
    for (size_t point = 0; point < quadrature.count; point += kLanes) {
      const auto t = hn::LoadU(d, &quadrature.points[point]);
      put(reaches, SoftTree::kRoot, hn::LoadU(d, &quadrature.weights[point]));
      for (size_t i = SoftTree::kRoot; i < count; ++i) {
        const SoftNode node = nodes[i];
        const Knowledge knowledge(d, t, node.earlier_share);
        const auto chance =
            hn::Add(hn::Set(d, node.share), hn::Mul(hn::Set(d, pulls[i]), knowledge.known));
        const auto reach = get(reaches, i), first = hn::Mul(reach, chance);
        put(reaches, node.first, first);
        put(reaches, node.second, hn::Sub(reach, first));
        put(reaches, i, hn::Mul(reach, knowledge.slope));
        put(chances, i, chance);
      }
      for (size_t i = count - 1; i >= SoftTree::kRoot; --i) {
        const SoftNode node = nodes[i];
        const auto second = get(values, node.second);
        const auto difference =
            hn::Add(hn::Sub(get(values, node.first), second), hn::Set(d, node.gap));
        put(values, i,
            hn::Add(hn::Add(second, hn::Set(d, node.base)), hn::Mul(get(chances, i), difference)));
        put(reaches, i, hn::Mul(get(reaches, i), difference));
      }
      for (size_t i = SoftTree::kRoot; i < count; ++i) {
        float rate = rates[i];
        for (size_t lane = 0; lane < kLanes; ++lane) rate += reaches[i * kLanes + lane];
        rates[i] = rate;
      }
    }
    for (size_t i = count - 1; i >= SoftTree::kRoot; --i) {
      slots[nodes[i].slot] += pulls[i] * rates[i];
    }
  }

  float* floats_;
};

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
