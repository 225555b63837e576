// Scalar on purpose: gathers are no faster than loads on the CPUs measured, and CMake keeps the
// compiler from vectorising this file. It is compiled per target for BMI2's shifts.
#include "trees/walk.h"

#include <array>
#include <utility>

#include "simd/config.h"
#include "trees/scratch.h"
#include "trees/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/walk.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

// A source gives the key of a row's column: At(row) finds the row, and the result is indexed.
template <class Real>
struct TileSource {
  struct Row {
    const Key<Real>* keys;
    HWY_INLINE Key<Real> operator[](size_t column) const { return keys[column * kGroupRows]; }
  };
  HWY_INLINE Row At(size_t group, size_t lane) const {
    return {tile + group * group_stride + lane};
  }

  const Key<Real>* tile;
  size_t group_stride;
};

template <class Real, class Value>
struct InputSource {
  struct Row {
    const Value* values;
    const Column<Real>* columns;
    ptrdiff_t stride;
    HWY_INLINE Key<Real> operator[](size_t column) const {
      const auto value = static_cast<Real>(values[columns[column].feature * stride]);
      const Key<Real> key = KeyOf(value, columns[column].nan_key), keep = -Key<Real>{column != 0};
      return (key & keep) | (kLowestKey<Real> & ~keep);
    }
  };
  HWY_INLINE Row At(size_t group, size_t lane) const {
    const size_t row = std::min(group * kGroupRows + lane, input.rows - 1);
    return {static_cast<const Value*>(input.data) + ptrdiff_t(row) * input.row_stride, columns,
            input.column_stride};
  }

  Matrix input;
  const Column<Real>* columns;
};

template <class Real, class Link>
class Walker {
 public:
  Walker(const WalkPlan<Real>& plan, const WalkNode<Real, Link>* nodes,
         const LeafTable<Real>& leaves, const WalkTask& task)
      : plan_(plan),
        leaves_(leaves),
        task_(task),
        stepper_{nodes, plan.column_bits, (Link{1} << plan.column_bits) - 1} {}

  template <class Source>
  HWY_NOINLINE void ByTree(const Source source, size_t rows, Totals<Real> totals) {
    const Stepper stepper = stepper_;
    for (size_t tree = task_.first_tree; tree < task_.last_tree; ++tree) {
      const WalkTree& shape = plan_.trees[tree];
      for (size_t group = 0; group * kGroupRows < rows; ++group) {
        uint32_t* at = &at_[group * kGroupRows];
        std::fill_n(at, kGroupRows, tree);
        for (uint32_t step = shape.lockstep_depth; step > 0; --step) {
#pragma GCC unroll 16
          for (size_t lane = 0; lane < kGroupRows; ++lane) {
            at[lane] = stepper.Step(at[lane], source.At(group, lane));
          }
        }
      }
      if (shape.lockstep_depth < shape.size.depth) {
        Drain(rows,
              [&](size_t row) HWY_ATTR { return source.At(row / kGroupRows, row % kGroupRows); });
      }
      leaves_.AddRows(tree, Tokens(rows), rows, totals);
    }
  }

  template <class Row>
  HWY_NOINLINE void ByRow(const Row row, Totals<Real> totals) {
    // Few enough that their paths stay in the first-level cache from one step to the next.
    constexpr size_t kTrees = 128;
    const Stepper stepper = stepper_;
    for (size_t first = task_.first_tree; first < task_.last_tree; first += kTrees) {
      const size_t count = std::min(kTrees, task_.last_tree - first);
      size_t lockstep_total = 0, depth = 0;
      for (size_t i = 0; i < count; ++i) {
        at_[i] = first + i;
        lockstep_total += plan_.trees[first + i].lockstep_depth;
        depth = std::max<size_t>(depth, plan_.trees[first + i].size.depth);
      }
      const size_t lockstep_depth = (lockstep_total + count - 1) / count;
      for (size_t step = 0; step < lockstep_depth; ++step) {
#pragma GCC unroll 4
        for (size_t i = 0; i < count; ++i) at_[i] = stepper.Step(at_[i], row);
      }
      if (lockstep_depth < depth) Drain(count, [&](size_t) HWY_ATTR { return row; });
      leaves_.AddTrees(first, Tokens(count), count, totals);
    }
  }

 private:
  struct Stepper {
    template <class Row>
    HWY_INLINE uint32_t Step(uint32_t at, const Row& row) const {
      const WalkNode<Real, Link>& node = nodes[at];
      return uint32_t(node.link >> column_bits) + (row[node.link & column_mask] > node.cut);
    }
    HWY_INLINE bool IsSplit(uint32_t at) const { return nodes[at].link & column_mask; }

    const WalkNode<Real, Link>* nodes;
    int column_bits;
    Link column_mask;
  };

  // Takes paths 0 to count - 1 to their leaves, dropping finished ones without a branch.
  template <class RowOf>
  HWY_INLINE void Drain(size_t count, RowOf row_of) {
    const Stepper stepper = stepper_;
    size_t pending = 0;
    for (size_t path = 0; path < count; ++path) {
      pending_[pending] = path;
      pending += stepper.IsSplit(at_[path]);
    }
    while (pending > 0) {
      const size_t before = std::exchange(pending, 0);
      for (size_t i = 0; i < before; ++i) {
        const uint16_t path = pending_[i];
        const auto row = row_of(path);
        at_[path] = stepper.Step(stepper.Step(at_[path], row), row);
      }
      for (size_t i = 0; i < before; ++i) {
        const uint16_t path = pending_[i];
        pending_[pending] = path;
        pending += stepper.IsSplit(at_[path]);
      }
    }
  }

  HWY_INLINE const Token<Real>* Tokens(size_t count) {
    const WalkNode<Real, Link>* nodes = stepper_.nodes;
    for (size_t i = 0; i < count; ++i) tokens_[i] = nodes[at_[i]].cut;
    return tokens_.data();
  }

  const WalkPlan<Real>& plan_;
  const LeafTable<Real>& leaves_;
  const WalkTask& task_;
  Stepper stepper_;
  std::array<uint32_t, kMaxWalkRows> at_;
  std::array<uint16_t, kMaxWalkRows> pending_;
  std::array<Token<Real>, kMaxWalkRows> tokens_;
};

template <class Real, class Link>
void WalkNodes(const WalkPlan<Real>& plan, const WalkNode<Real, Link>* nodes,
               const LeafTable<Real>& leaves, const WalkTask& task, const Matrix& input,
               Totals<Real> totals, Scratch& scratch) {
  Walker<Real, Link> walker(plan, nodes, leaves, task);
  const size_t columns = plan.columns.size();
  if (task.order == WalkOrder::kByTree && task.converts) {
    auto* tile = scratch.Reserve<Key<Real>>(TileSize(input.rows, columns));
    const size_t stride = columns * kGroupRows;
    FillTile<Real>(input, std::span(plan.columns).subspan(1), tile + kGroupRows, stride);
    for (size_t at = 0; at < TileSize(input.rows, columns); at += stride) {
      std::fill_n(tile + at, kGroupRows, kLowestKey<Real>);
    }
    return walker.ByTree(TileSource<Real>{tile, stride}, input.rows, totals);
  }
  input.Visit([&]<class Value>(const Value*) HWY_ATTR {
    if constexpr (std::is_same_v<Value, double> == std::is_same_v<Real, double>) {
      const InputSource<Real, Value> source{input, plan.columns.data()};
      if (task.order == WalkOrder::kByTree) return walker.ByTree(source, input.rows, totals);
      for (size_t i = 0; i < input.rows; ++i) {
        const auto row = source.At(0, i);
        const Totals<Real> row_totals{&totals.At(i, 0), 0, totals.target_stride};
        if (!task.converts) {
          walker.ByRow(row, row_totals);
          continue;
        }
        auto* keys = scratch.Reserve<Key<Real>>(columns);
        for (size_t column = 0; column < columns; ++column) keys[column] = row[column];
        walker.ByRow(keys, row_totals);
      }
    }
  });
}

template <class Real>
void WalkEitherWidth(const WalkPlan<Real>& plan, const LeafTable<Real>& leaves,
                     const WalkTask& task, const Matrix& input, Totals<Real> totals,
                     Scratch& scratch) {
  if (const auto* narrow = std::get_if<0>(&plan.nodes)) {
    WalkNodes(plan, narrow->data(), leaves, task, input, totals, scratch);
  } else {
    WalkNodes(plan, std::get<1>(plan.nodes).data(), leaves, task, input, totals, scratch);
  }
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::trees {

template <class Real>
void Walk(const WalkPlan<Real>& plan, const LeafTable<Real>& leaves, const WalkTask& task,
          const Matrix& input, Totals<Real> totals) {
  thread_local Scratch scratch;
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(WalkEitherWidth<Real>)(plan, leaves, task, input, totals,
                                                           scratch);
}

template void Walk(const WalkPlan<float>&, const LeafTable<float>&, const WalkTask&, const Matrix&,
                   Totals<float>);
template void Walk(const WalkPlan<double>&, const LeafTable<double>&, const WalkTask&,
                   const Matrix&, Totals<double>);

}  // namespace ortboost::trees
#endif
