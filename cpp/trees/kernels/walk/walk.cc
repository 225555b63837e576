// Scalar on purpose: gathers are no faster than loads on Zen 3 or Ice Lake, and CMake keeps the
// compiler from vectorising this file.
#include "trees/kernels/walk/walk.h"

#include <array>
#include <optional>

#include "simd/prefetcher.h"
#include "simd/scratch.h"
#include "trees/kernels/common/tile.h"
#include "trees/kernels/walk/tree_top.h"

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

template <class Real, class Node>
class Walker {
 public:
  Walker(const WalkPlan<Real>& plan, const Node* nodes, const LeafTable& leaves,
         const WalkTask& task)
      : plan_(plan), nodes_(nodes), leaves_(leaves), task_(task) {}

  void ByTree(const UnsignedKey<Real>* tile, size_t rows, const Totals& totals) {
    std::array<UnsignedKey<Real>, kPaths> starts;
    std::optional<TreeTop<Real>> top;
    EachTree(rows, totals, [&](const WalkTree& tree) {
      Depths depths{tree.blind_steps, tree.size.depth};
      top.reset();
      if (depths.blind >= kTopLevels && rows > 2 * kPaths) {
        top.emplace(nodes_, tree.root);
        depths = {depths.blind - kTopLevels, depths.full - kTopLevels};
      }
      starts.fill(tree.root);
      return [=, this, &starts, &top](size_t first, size_t paths) {
        const UnsignedKey<Real>* keys = tile + first * plan_.columns.size();
        if (top) PassTop(*top, keys, starts.data());
        Group<true>(
            paths, [&starts](size_t path) { return starts[path]; },
            [keys](size_t path, size_t place) { return (keys + place)[path]; }, depths, first);
      };
    });
  }

  template <class RowAt>
  void ByTreeUnconverted(RowAt row_at, size_t rows, const Totals& totals) {
    EachTree(rows, totals, [&](const WalkTree& tree) {
      return [&](size_t first, size_t paths) {
        Group<false>(
            paths, [root = tree.root](size_t) { return root; },
            [=](size_t path, size_t place) { return row_at(first + path)[place]; },
            {tree.blind_steps, tree.size.depth}, first);
      };
    });
  }

  template <class Row>
  void ByRow(Row row, const Totals& totals) {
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
  // `start` takes a tree, and returns what walks it for a group: its first row, and how many.
  template <class Start>
  void EachTree(size_t rows, const Totals& totals, Start start) {
    for (size_t index = task_.first_tree; index < task_.last_tree; ++index) {
      const auto walk_group = start(plan_.trees[index]);
      // A path's cache misses depend on each other, so they would cost their full latency.
      simd::Prefetcher next(WorthFetching(index + 1, rows), (rows + kPaths - 1) / kPaths);
      for (size_t first = 0; first < rows; first += kPaths) {
        next.FetchShare();
        walk_group(first, std::min(kPaths, rows - first));
      }
      leaves_.AddRows(index, tokens_.data(), rows, totals);
    }
  }

  // Unrolling gains little where each step converts a value.
  template <bool kConverted, class RootOf, class KeyAt>
  void Group(size_t paths, RootOf root_of, KeyAt key_at, Depths depths, size_t first_token) {
    if constexpr (kConverted) {
      if (paths == kPaths)
        return Descend<true>(nodes_, paths, root_of, key_at, depths, &tokens_[first_token]);
    }
    Descend<false>(nodes_, paths, root_of, key_at, depths, &tokens_[first_token]);
  }

  // A tree's nodes, unless the rows are too few to visit most of them.
  std::span<const std::byte> WorthFetching(size_t index, size_t rows) const {
    if (index == task_.last_tree) return {};
    const WalkTree& tree = plan_.trees[index];
    const auto bytes = std::as_bytes(std::span(nodes_ + tree.root, tree.nodes));
    return bytes.first(bytes.size() <= 8 * simd::Prefetcher::kLine * rows ? bytes.size() : 0);
  }

  const WalkPlan<Real>& plan_;
  const Node* nodes_;
  const LeafTable& leaves_;
  const WalkTask& task_;
  std::array<Token, kMaxWalkRows> tokens_;
};

template <class Real>
UnsignedKey<Real>* ReserveTile(const WalkPlan<Real>& plan, size_t rows) {
  thread_local simd::Scratch scratch;
  return scratch.Reserve<UnsignedKey<Real>>(TileSize(rows, plan.columns.size()));
}

template <class Real, class Node>
void WalkNodes(const WalkPlan<Real>& plan, const Node* nodes, const LeafTable& leaves,
               const WalkTask& task, const Matrix& input, const Totals& totals) {
  Walker<Real, Node> walker(plan, nodes, leaves, task);
  const size_t columns = plan.columns.size();
  if (task.order == WalkOrder::kByTree && task.converts) {
    UnsignedKey<Real>* tile = ReserveTile(plan, input.rows);
    FillUnsignedTile<Real>(input, std::span(plan.columns).subspan(1), tile + kGroupRows,
                           columns * kGroupRows);
    for (size_t first = 0; first < input.rows; first += kGroupRows) {
      std::fill_n(tile + first * columns, kGroupRows, 0);
    }
    return walker.ByTree(tile, input.rows, totals);
  }

  input.VisitAs<Real>([&]<class Value>(const Value* values) {
    const auto row_at = [=, columns = plan.columns.data()](size_t row) {
      const Value* first = values + ptrdiff_t(row) * input.row_stride;
      return RawRow<Real, Value>{first, input.column_stride, columns};
    };
    if (task.order == WalkOrder::kByTree) {
      return walker.ByTreeUnconverted(row_at, input.rows, totals);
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
void Walk(const WalkPlan<Real>& plan, const LeafTable& leaves, const WalkTask& task,
          const Matrix& input, const Totals& totals) {
  if (const size_t rows = plan.tile_rows; task.converts && input.rows > rows) {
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

template void Walk(const WalkPlan<float>&, const LeafTable&, const WalkTask&, const Matrix&,
                   const Totals&);
template void Walk(const WalkPlan<double>&, const LeafTable&, const WalkTask&, const Matrix&,
                   const Totals&);

}  // namespace ortboost::trees
