// The SHAP kernel for a block: each vector lane holds a row.
#if defined(ORTBOOST_TREES_EXPLAIN_BY_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_EXPLAIN_BY_ROWS_INL_H
#undef ORTBOOST_TREES_EXPLAIN_BY_ROWS_INL_H
#else
#define ORTBOOST_TREES_EXPLAIN_BY_ROWS_INL_H
#endif

#include <hwy/highway.h>

#include "trees/explain/knowledge-inl.h"
#include "trees/explain/plan.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

// It goes through a tree depth first, and works on several vectors at each node, since what comes
// next is hard to predict. A cell has a number for each quadrature point and row. A node finds its
// reach in its cell, and leaves its value there.
class ByRows {
 public:
  static constexpr size_t kRows = kBlockRows;

  // The floats of working memory that a tree needs.
  static size_t CountFloats(size_t depth, size_t points) {
    return 2 * Padded(points) + points * kRows + depth * LevelSize(points);
  }

  // A level of the path from the root.
  struct Step {
    uint32_t node;
    float* cell;
  };

  // It may pass over the block's rows from `rows` on.
  ByRows(float* floats, Step* path, size_t rows) : floats_(floats), path_(path), rows_(rows) {}

  void Credit(const SoftTree& tree, const RowMask* masks, float* slots) const {
    for (size_t row = 0; row < rows_; row += kPassRows) {
      Pass(tree, masks, slots, row, floats_).Run(path_);
    }
  }

  void Credit(const TableTree& tree, const RowMask* masks, float* slots) const {
    const auto players = hn::Set(Integers(), int32_t(tree.slots.size()));
    for (size_t row = 0; row < rows_; row += kPassRows) {
      hn::Vec<Integers> starts[kVectors];
      ForVectors([&](size_t v) HWY_ATTR { starts[v] = hn::Zero(Integers()); });
      auto stride = players;
      for (size_t i = 1; i < tree.tests.size(); ++i, stride = hn::Add(stride, stride)) {
        const RowMask right = masks[2 * i + 1] >> row;
        ForVectors([&](size_t v) HWY_ATTR {
          starts[v] = hn::MaskedAddOr(starts[v], LanesOf(right, v), starts[v], stride);
        });
      }
      for (size_t player = 0; player < tree.slots.size(); ++player) {
        float* const slot = slots + tree.slots[player] * kBlockRows + row;
        const float* const values = tree.values.data() + player;
        ForVectors([&](size_t v) HWY_ATTR {
          Put(slot, v, hn::Add(Get(slot, v), hn::GatherIndex(Floats(), values, starts[v])));
        });
      }
    }
  }

 private:
  using Floats = hn::CappedTag<float, 16>;
  using Integers = hn::RebindToSigned<Floats>;
  using Vector = hn::Vec<Floats>;
  static constexpr size_t kLanes = hn::MaxLanes(Floats());
  static constexpr size_t kVectors = std::min<size_t>(4, kBlockRows / kLanes);
  static constexpr size_t kPassRows = kVectors * kLanes;

  static size_t Padded(size_t points) { return (points + 15) / 16 * 16; }
  // A level holds the cells of a node's children and of its chances, and then its pulls.
  static size_t LevelSize(size_t points) { return (3 * points + 1) * kPassRows; }

  template <class Body>
  static HWY_INLINE void ForVectors(Body body) {
    ORTBOOST_UNROLL(8)
    for (size_t v = 0; v < kVectors; ++v) body(v);
  }
  static HWY_INLINE Vector Get(const float* rows, size_t v) {
    return hn::Load(Floats(), rows + v * kLanes);
  }
  static HWY_INLINE void Put(float* rows, size_t v, Vector values) {
    hn::Store(values, Floats(), rows + v * kLanes);
  }
  static HWY_INLINE Vector All(float value) { return hn::Set(Floats(), value); }

  // The lanes of vector v whose rows are in the mask.
  static HWY_INLINE hn::Mask<Integers> LanesOf(RowMask mask, size_t v) {
    const size_t row = v * kLanes;
    const Integers d;
    const auto bits = hn::Shl(hn::Set(d, 1), hn::Iota(d, int32_t(row % 32)));
    return hn::TestBit(hn::Set(d, int32_t(mask >> (row / 32 * 32))), bits);
  }

  // One tree, for as many of the block's rows as the registers have room for.
  class Pass {
   public:
    Pass(const SoftTree& tree, const RowMask* masks, float* slots, size_t first_row, float* floats)
        : nodes_(tree.nodes.data()),
          masks_(masks),
          slots_(slots + first_row),
          first_row_(first_row),
          quadrature_(*tree.quadrature),
          points_(quadrature_.points.data()),
          cell_size_(quadrature_.count * kPassRows),
          known_(floats),
          slopes_(known_ + Padded(quadrature_.count)),
          root_cell_(slopes_ + Padded(quadrature_.count)) {}

    // Second children come first, so the nodes are credited from the last to the root.
    HWY_INLINE void Run(Step* const path) const {
      ForPoints([&](size_t k, size_t at) HWY_ATTR {
        const Vector weight = All(quadrature_.weights[k]);
        ForVectors([&](size_t v) HWY_ATTR { Put(root_cell_ + at, v, weight); });
      });
      const size_t level_size = 3 * cell_size_ + kPassRows;
      float* level = root_cell_ + cell_size_;
      Step* above = path;
      Step here{SoftTree::kRoot, root_cell_};
      while (true) {
        for (; !nodes_[here.node].IsTwig(); level += level_size) {
          const SoftNode& node = nodes_[here.node];
          Descend(here, level);
          *above++ = here;
          here = node.second ? Step{node.second, level + cell_size_} : Step{node.first, level};
        }
        FinishTwig(here);
        for (;; level -= level_size) {
          if (above == path) return;
          const SoftNode& parent = nodes_[above[-1].node];
          if (parent.first && parent.first != here.node) {
            here = {parent.first, level - level_size};
            break;
          }
          here = *--above;
          Ascend(here, level - level_size);
        }
      }
    }

   private:
    // Calls `body` with each point's index, and with where its rows start in a cell.
    template <class Body>
    HWY_INLINE void ForPoints(Body body) const {
      size_t k = 0, at = 0;
      do {
        body(k++, at);
      } while ((at += kPassRows) < cell_size_);
    }

    HWY_INLINE void FindPulls(uint32_t index, Vector* pulls) const {
      const RowMask left = masks_[2 * index] >> first_row_;
      const RowMask right = masks_[2 * index + 1] >> first_row_;
      const Vector left_pull = All(nodes_[index].left_pull);
      const Vector right_pull = All(nodes_[index].right_pull);
      const auto lanes = [](RowMask mask, size_t v)
                             HWY_ATTR { return hn::RebindMask(Floats(), LanesOf(mask, v)); };
      ForVectors([&](size_t v) HWY_ATTR {
        pulls[v] = hn::IfThenElse(lanes(right, v), right_pull, left_pull);
      });
      if ((left | right) == kAllRows >> first_row_) return;
      ForVectors([&](size_t v)
                     HWY_ATTR { pulls[v] = hn::IfThenElseZero(lanes(left | right, v), pulls[v]); });
    }

    // Fills `known_` and `slopes_`.
    HWY_INLINE void FindKnowledge(const SoftNode& node) const {
      const hn::CappedTag<float, Quadrature::kPadding> d;
      for (size_t k = 0; k < quadrature_.count; k += hn::Lanes(d)) {
        const Knowledge knowledge(d, hn::LoadU(d, points_ + k), node.earlier_share);
        hn::Store(knowledge.known, d, known_ + k);
        hn::Store(knowledge.slope, d, slopes_ + k);
      }
    }

    HWY_INLINE void ApplySlopes(float* cell) const {
      ForPoints([&](size_t k, size_t at) HWY_ATTR {
        const Vector slope = All(slopes_[k]);
        ForVectors([&](size_t v)
                       HWY_ATTR { Put(cell + at, v, hn::Mul(Get(cell + at, v), slope)); });
      });
    }

    // Shares the node's reach between its children.
    HWY_INLINE void Descend(const Step step, float* level) const {
      const SoftNode node = nodes_[step.node];
      const bool repeats = node.earlier_share != 1;
      if (repeats) FindKnowledge(node);
      Vector pulls[kVectors];
      FindPulls(step.node, pulls);
      ForVectors([&](size_t v) HWY_ATTR { Put(level + 3 * cell_size_, v, pulls[v]); });
      const float* const known = repeats ? known_ : points_;
      const Vector share = All(node.share);
      const auto share_out = [&](auto has_first, auto has_second) HWY_ATTR {
        ForPoints([&](size_t k, size_t at) HWY_ATTR {
          const Vector t = All(known[k]);
          ForVectors([&](size_t v) HWY_ATTR {
            const Vector chance = hn::Add(share, hn::Mul(pulls[v], t));
            const Vector reach = Get(step.cell + at, v), first = hn::Mul(reach, chance);
            if (has_first) Put(level + at, v, first);
            if (has_second) Put(level + cell_size_ + at, v, hn::Sub(reach, first));
            Put(level + 2 * cell_size_ + at, v, chance);
          });
        });
      };
      ByChildren(node, share_out);
      if (repeats) ApplySlopes(step.cell);
    }

    // Credits the node, and gives it its value, once its children have theirs.
    HWY_INLINE void Ascend(const Step step, const float* level) const {
      const SoftNode node = nodes_[step.node];
      Vector rates[kVectors];
      ForVectors([&](size_t v) HWY_ATTR { rates[v] = hn::Zero(Floats()); });
      const Vector gap = All(node.gap), base = All(node.base);
      const auto join = [&](auto has_first, auto has_second) HWY_ATTR {
        ForPoints([&](size_t, size_t at) HWY_ATTR {
          ForVectors([&](size_t v) HWY_ATTR {
            const Vector second = has_second ? Get(level + cell_size_ + at, v) : base;
            const Vector difference = hn::Sub(has_first ? Get(level + at, v) : gap, second);
            rates[v] = hn::Add(rates[v], hn::Mul(Get(step.cell + at, v), difference));
            const Vector chance = Get(level + 2 * cell_size_ + at, v);
            Put(step.cell + at, v, hn::Add(second, hn::Mul(chance, difference)));
          });
        });
      };
      ByChildren(node, join);
      float* const slot = slots_ + node.slot * kBlockRows;
      ForVectors([&](size_t v) HWY_ATTR {
        Put(slot, v, hn::Add(Get(slot, v), hn::Mul(Get(level + 3 * cell_size_, v), rates[v])));
      });
    }

    HWY_INLINE void FinishTwig(const Step step) const {
      const SoftNode node = nodes_[step.node];
      const bool repeats = node.earlier_share != 1;
      if (repeats) FindKnowledge(node);
      Vector pulls[kVectors], rates[kVectors];
      FindPulls(step.node, pulls);
      if (repeats) ApplySlopes(step.cell);
      ForVectors([&](size_t v) HWY_ATTR { rates[v] = Get(step.cell, v); });
      for (size_t at = kPassRows; at < cell_size_; at += kPassRows) {
        ForVectors([&](size_t v)
                       HWY_ATTR { rates[v] = hn::Add(rates[v], Get(step.cell + at, v)); });
      }
      float* const slot = slots_ + node.slot * kBlockRows;
      ForVectors([&](size_t v) HWY_ATTR {
        Put(slot, v, hn::Add(Get(slot, v), hn::Mul(pulls[v], rates[v])));
      });
      const float* const known = repeats ? known_ : points_;
      const Vector base = All(node.base);
      ForPoints([&](size_t k, size_t at) HWY_ATTR {
        const Vector t = All(known[k]);
        ForVectors([&](size_t v)
                       HWY_ATTR { Put(step.cell + at, v, hn::Add(base, hn::Mul(pulls[v], t))); });
      });
    }

    // Calls `body` with two constants, which tell whether each child is a node.
    template <class Body>
    static HWY_INLINE void ByChildren(const SoftNode& node, Body body) {
      if (!node.first) return body(std::false_type(), std::true_type());
      if (!node.second) return body(std::true_type(), std::false_type());
      body(std::true_type(), std::true_type());
    }

    const SoftNode* nodes_;
    const RowMask* masks_;
    float* slots_;
    size_t first_row_;
    const Quadrature& quadrature_;
    const float* points_;
    size_t cell_size_;
    float *known_, *slopes_, *root_cell_;
  };

  float* floats_;
  Step* path_;
  size_t rows_;
};

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
