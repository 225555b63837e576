// Scalar on purpose: gathers are no faster than loads on the CPUs measured, and CMake keeps the
// compiler from vectorising this file.
#include "trees/walk.h"

#include <array>

#include "trees/scratch.h"
#include "trees/tile.h"

namespace ortboost::trees {
namespace {

constexpr size_t kPaths = kGroupRows;

// The keys of one row that was not converted beforehand.
template <class Real, class Value>
struct RawRow {
  UnsignedKey<Real> operator[](size_t place) const {
    const Column<Real>& column = columns[place / kGroupRows];
    const auto value = static_cast<Real>(values[column.feature * stride]);
    return Unsigned<Real>(KeyOf(value, column.nan_key)) & -UnsignedKey<Real>{place != 0};
  }

  const Value* values;
  ptrdiff_t stride;
  const Column<Real>* columns;
};

// What a group of paths needs to know of its trees.
struct Depths {
  uint32_t blind = 0, full = 0;

  void Add(const WalkTree& tree) {
    blind = std::max(blind, tree.blind_steps);
    full = std::max(full, tree.size.depth);
  }
};

// Takes up to kPaths paths from their roots to their leaves in lockstep, and writes their tokens.
// If kUnrolled, there are exactly kPaths, and most stay in registers.
template <bool kUnrolled, class Node, class RootOf, class KeyAt, class Token>
[[gnu::noinline]] void Descend(const Node* nodes, size_t paths, RootOf root_of, KeyAt key_at,
                               Depths depths, Token* tokens) {
  std::array<size_t, kPaths> at;
  const auto each = [paths](auto act) __attribute__((always_inline)) {
    if constexpr (kUnrolled) {
#pragma GCC unroll 16
      for (size_t path = 0; path < kPaths; ++path) act(path);
    } else {
#pragma GCC unroll 1
      for (size_t path = 0; path < paths; ++path) act(path);
    }
  };
  const auto step = [&](size_t path) __attribute__((always_inline)) {
    const size_t node = at[path];
    at[path] = node + nodes[node].jump + (nodes[node].cut < key_at(path, nodes[node].place));
  };
  each([&](size_t path) { at[path] = root_of(path); });
  for (size_t left = depths.blind; left > 0; --left) each(step);
  for (bool may_go_on = depths.blind < depths.full; may_go_on;) {
    decltype(Node::jump) jumps = 0;
    each(step);
    each([&](size_t path) { step(path), jumps |= nodes[at[path]].jump; });
    may_go_on = jumps != 0;
  }
  each([&](size_t path) { tokens[path] = nodes[at[path]].cut; });
}

// Brings the next tree into the cache, a share with each group of rows. A path's misses depend on
// each other, so they would cost their full latency.
class Prefetcher {
 public:
  Prefetcher(std::span<const std::byte> tree, size_t rows) : rest_(tree) {
    // With fewer rows, most of the tree is never visited.
    if (tree.size() <= 8 * kLine * rows) share_ = (tree.size() / kLine * kPaths / rows + 1) * kLine;
  }

  void FetchShare() {
    const size_t bytes = std::min(share_, rest_.size());
    for (size_t i = 0; i < bytes; i += kLine) __builtin_prefetch(&rest_[i], 0, 2);
    rest_ = rest_.subspan(bytes);
  }

 private:
  static constexpr size_t kLine = 64;
  std::span<const std::byte> rest_;
  size_t share_ = 0;
};

template <class Real, class Node>
class Walker {
 public:
  Walker(const WalkPlan<Real>& plan, const Node* nodes, const LeafTable<Real>& leaves,
         const WalkTask& task)
      : plan_(plan), nodes_(nodes), leaves_(leaves), task_(task) {}

  // `group_at` takes the first row of a group, and returns a function of a row in it and a place.
  template <bool kConverted, class GroupAt>
  void ByTree(GroupAt group_at, size_t rows, Totals<Real> totals) {
    for (size_t index = task_.first_tree; index < task_.last_tree; ++index) {
      const WalkTree& tree = plan_.trees[index];
      Prefetcher next(index + 1 < task_.last_tree ? NodesOf(plan_.trees[index + 1])
                                                  : std::span<const std::byte>(),
                      rows);
      for (size_t first = 0; first < rows; first += kPaths) {
        next.FetchShare();
        Group<kConverted>(
            std::min(kPaths, rows - first), [root = tree.root](size_t) { return root; },
            group_at(first), {tree.blind_steps, tree.size.depth}, first);
      }
      leaves_.AddRows(index, tokens_.data(), rows, totals);
    }
  }

  template <class Row>
  void ByRow(Row row, Totals<Real> totals) {
    for (size_t first = task_.first_tree; first < task_.last_tree; first += tokens_.size()) {
      const std::span trees =
          std::span(plan_.trees).subspan(first, std::min(tokens_.size(), task_.last_tree - first));
      for (size_t i = 0; i < trees.size(); i += kPaths) {
        const WalkTree* group = &trees[i];
        const size_t paths = std::min(kPaths, trees.size() - i);
        Depths depths;
        for (size_t path = 0; path < paths; ++path) depths.Add(group[path]);
        Group<std::is_pointer_v<Row>>(
            paths, [group](size_t path) { return group[path].root; },
            [row](size_t, size_t place) { return row[place]; }, depths, i);
      }
      leaves_.AddTrees(first, tokens_.data(), trees.size(), totals);
    }
  }

 private:
  // Unrolling gains little where each step converts a value.
  template <bool kConverted, class RootOf, class KeyAt>
  void Group(size_t paths, RootOf root_of, KeyAt key_at, Depths depths, size_t first_token) {
    if constexpr (kConverted) {
      if (paths == kPaths)
        return Descend<true>(nodes_, paths, root_of, key_at, depths, &tokens_[first_token]);
    }
    Descend<false>(nodes_, paths, root_of, key_at, depths, &tokens_[first_token]);
  }

  std::span<const std::byte> NodesOf(const WalkTree& tree) const {
    return std::as_bytes(std::span(nodes_ + tree.root, tree.nodes));
  }

  const WalkPlan<Real>& plan_;
  const Node* nodes_;
  const LeafTable<Real>& leaves_;
  const WalkTask& task_;
  std::array<Token<Real>, kMaxWalkRows> tokens_;
};

template <class Real>
UnsignedKey<Real>* ReserveTile(const WalkPlan<Real>& plan, size_t rows) {
  thread_local Scratch scratch;
  return scratch.Reserve<UnsignedKey<Real>>(TileSize(rows, plan.columns.size()));
}

template <class Real, class Node>
void WalkNodes(const WalkPlan<Real>& plan, const Node* nodes, const LeafTable<Real>& leaves,
               const WalkTask& task, const Matrix& input, Totals<Real> totals) {
  Walker<Real, Node> walker(plan, nodes, leaves, task);
  const size_t columns = plan.columns.size();
  if (task.order == WalkOrder::kByTree && task.converts) {
    UnsignedKey<Real>* tile = ReserveTile(plan, input.rows);
    FillUnsignedTile<Real>(input, std::span(plan.columns).subspan(1), tile + kGroupRows,
                           columns * kGroupRows);
    for (size_t first = 0; first < input.rows; first += kGroupRows) {
      std::fill_n(tile + first * columns, kGroupRows, 0);
    }
    const auto group_at = [=](size_t first) {
      return
          [keys = tile + first * columns](size_t row, size_t place) { return (keys + place)[row]; };
    };
    return walker.template ByTree<true>(group_at, input.rows, totals);
  }

  input.VisitAs<Real>([&]<class Value>(const Value* values) {
    const auto row_at = [=, columns = plan.columns.data()](size_t row) {
      const Value* first = values + ptrdiff_t(row) * input.row_stride;
      return RawRow<Real, Value>{first, input.column_stride, columns};
    };
    if (task.order == WalkOrder::kByTree) {
      const auto group_at = [=](size_t first) {
        return [=](size_t row, size_t place) { return row_at(first + row)[place]; };
      };
      return walker.template ByTree<false>(group_at, input.rows, totals);
    }
    UnsignedKey<Real>* keys = task.converts ? ReserveTile(plan, 1) : nullptr;
    for (size_t i = 0; i < input.rows; ++i) {
      const RawRow<Real, Value> row = row_at(i);
      if (!keys) {
        walker.ByRow(row, totals.From(i));
        continue;
      }
      for (size_t place = 0; place < columns * kGroupRows; place += kGroupRows)
        keys[place] = row[place];
      walker.ByRow(keys, totals.From(i));
    }
  });
}

}  // namespace

template <class Real>
void Walk(const WalkPlan<Real>& plan, const LeafTable<Real>& leaves, const WalkTask& task,
          const Matrix& input, Totals<Real> totals) {
  if (const size_t rows = plan.TileRows(); task.converts && input.rows > rows) {
    for (size_t first = 0; first < input.rows; first += rows) {
      const Matrix part = input.Rows(first, std::min(rows, input.rows - first));
      Walk(plan, leaves, task, part, totals.From(first));
    }
    return;
  }
  if constexpr (std::is_same_v<Real, float>) {
    if (const auto* narrow = std::get_if<0>(&plan.nodes)) {
      return WalkNodes(plan, narrow->data(), leaves, task, input, totals);
    }
  }
  WalkNodes(plan, std::get<1>(plan.nodes).data(), leaves, task, input, totals);
}

template void Walk(const WalkPlan<float>&, const LeafTable<float>&, const WalkTask&, const Matrix&,
                   Totals<float>);
template void Walk(const WalkPlan<double>&, const LeafTable<double>&, const WalkTask&,
                   const Matrix&, Totals<double>);

}  // namespace ortboost::trees
