// Scalar on purpose: gathers are no faster than loads on Zen 3, Skylake or Ice Lake, and CMake
// keeps the compiler from vectorising this file.
#include "trees/kernels/walk/walk.h"

#include <array>
#include <utility>

#include "simd/prefetcher.h"
#include "simd/scratch.h"
#include "trees/kernels/walk/tree_top.h"

namespace ortboost::trees {
namespace {

// The paths that go in lockstep.
constexpr size_t kLockstep = kGroupRows;
// The paths that read the input together. More would push their rows out of the cache.
constexpr size_t kInPlacePaths = 128;

// The two sources of keys. `Start` says where a row begins, `At` reads one of its keys, and
// `Prefetch` says that `At` will soon be called.
template <class Real>
struct TileKeys {
  ptrdiff_t Start(size_t row) const {
    return ptrdiff_t(row / kGroupRows * kGroupRows * columns + row % kGroupRows);
  }
  UnsignedKey<Real> At(ptrdiff_t start, size_t place) const { return (tile + start)[place]; }
  void Prefetch(ptrdiff_t, size_t) const {}  // A tile is in the cache.

  const UnsignedKey<Real>* tile;
  size_t columns;
};

template <class Real, class Value>
struct InputKeys {
  ptrdiff_t Start(size_t row) const { return ptrdiff_t(row) * row_stride; }
  UnsignedKey<Real> At(ptrdiff_t start, size_t place) const {
    const Column<Real>& column = columns[place / kGroupRows];
    const auto value = static_cast<Real>((values + start)[column.feature * column_stride]);
    // This is KeyOf in integers alone, where doubling drops the sign. Its branch is mispredicted
    // only on data with many gaps, for which any plain walk pays as well.
    using Bits = UnsignedKey<Real>;
    constexpr auto kInfinity = std::bit_cast<Bits>(std::numeric_limits<Real>::infinity());
    const auto bits = std::bit_cast<Key<Real>>(value);
    Bits key = bits ^ (bits >> (8 * sizeof bits - 1) | kLowestKey<Real>);
    if (2 * Bits(bits) > 2 * kInfinity) [[unlikely]]
      key = Unsigned<Real>(column.nan_key);
    asm("" : "+r"(key));  // The test for a leaf must not become a branch around all of the above.
    return place == 0 ? 0 : key;
  }
  // `At` has so many instructions that the CPU would overlap only a few of its cache misses.
  void Prefetch(ptrdiff_t start, size_t place) const {
    __builtin_prefetch(values + start + columns[place / kGroupRows].feature * column_stride);
  }

  const Value* values;
  ptrdiff_t row_stride, column_stride;
  const Column<Real>* columns;
};

// One row on its way through one tree.
struct Path {
  ptrdiff_t row_start;
  uint32_t node;
  uint32_t slot;  // Where its token goes.
};

template <class Node, class Key>
[[gnu::always_inline]] inline size_t NextNode(const Node* nodes, size_t node, Key key) {
  return node + nodes[node].jump + (nodes[node].cut < key ? 1 : 0);
}

// Takes kLockstep paths `steps` steps on. The paths belong to one row if kRowStep is 0, and to the
// rows of one group if it is 1.
//
// `places`, `cuts` and `jumps` are all the same nodes. If the compiler knew, it would spend an
// instruction on each node's address, where a step otherwise has five.
template <size_t kRowStep, class Node, class Key>
[[gnu::noinline]] void StepTogether(const Node* places, const Node* cuts, const Node* jumps,
                                    const Key* keys, size_t steps, Key* reached) {
  const auto next = [=](size_t node, const Key* row) {
    return node + jumps[node].jump + (cuts[node].cut < row[places[node].place] ? 1 : 0);
  };
  // Sixteen paths do not all fit in registers, but overlapping their cache misses gains more.
  std::array<size_t, kLockstep> at;
#pragma GCC unroll 16
  for (size_t i = 0; i < kLockstep; ++i) at[i] = reached[i];
  for (; steps > 0; --steps) {
#pragma GCC unroll 16
    for (size_t i = 0; i < kLockstep; ++i) at[i] = next(at[i], keys + i * kRowStep);
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < kLockstep; ++i) reached[i] = at[i];
}

// Takes one path to its leaf. A step's loads normally wait for those of the step before. But along
// a chain each step goes two nodes on, and the inner loop lets the CPU bet on that and run ahead.
template <class Node, class Keys>
size_t FollowAlone(const Node* nodes, const Keys keys, const Path path) {
  const auto step_from = [&](size_t node) {
    return NextNode(nodes, node, keys.At(path.row_start, nodes[node].place)) - node;
  };
  for (size_t node = path.node;;) {
    size_t step = step_from(node);
    for (; step == 2; step = step_from(node)) node += 2;
    if (step == 0) return node;
    node += step;
  }
}

// Takes any number of paths to their leaves, and writes their tokens. It goes in rounds, and after
// each it drops the paths that have ended, so that a long path does not hold up the short ones.
template <class Node, class Keys>
[[gnu::noinline]] void FinishPaths(const Node* nodes, const Keys keys, std::span<Path> paths,
                                   size_t first_steps, Token* tokens) {
  // So few paths cannot hide the time that their loads take.
  constexpr size_t kFewPaths = 6, kLongestRound = 8;
  for (size_t steps = first_steps, round = 0; !paths.empty(); ++round) {
    if (paths.size() <= (round < 2 ? 1 : kFewPaths)) break;
    for (size_t left = steps; left > 0; --left) {
      for (Path& path : paths) {
        path.node = NextNode(nodes, path.node, keys.At(path.row_start, nodes[path.node].place));
        keys.Prefetch(path.row_start, nodes[path.node].place);
      }
    }
    size_t unfinished = 0;
    for (const Path path : paths) {
      tokens[path.slot] = nodes[path.node].cut;
      paths[unfinished] = path;
      unfinished += nodes[path.node].jump != 0 ? 1 : 0;
    }
    paths = paths.first(unfinished);
    steps = std::min(round + 2, kLongestRound);
  }
  for (const Path& path : paths) tokens[path.slot] = nodes[FollowAlone(nodes, keys, path)].cut;
}

// One thread's part in the walk of some rows.
template <class Real, class Node>
class Walker {
 public:
  // A share of trees has at most this many paths, and the walk by tree has at most this many trees.
  static constexpr size_t kSharePaths = 4 * kMaxWalkRows, kShareTrees = 16;
  // Enough paths to make a round of FinishPaths efficient, in a list that stays in the cache.
  static constexpr size_t kListedPaths = 512;

  Walker(const WalkPlan<Real>& plan, const Node* nodes, const LeafTable& leaves,
         const Matrix& input, const Totals& totals)
      : plan_(plan), nodes_(nodes), leaves_(leaves), input_(input), totals_(totals) {}

  void Work(WalkOrder order, TreeQueue& queue) {
    thread_local simd::Scratch tile_memory, own_memory;
    Memory& memory = *own_memory.Reserve<Memory>(1);
    paths_ = memory.paths.data();
    tokens_ = memory.tokens.data();
    if (order == WalkOrder::kInPlace) return WorkInPlace(queue);

    const TileKeys<Real> keys = MakeTile(tile_memory);
    const size_t rows = input_.rows;
    if (order == WalkOrder::kByTree) {
      const auto find = [&](TreeRange trees) { FindByTree(keys, trees); };
      queue.Work(TreesPerShare(), find, [&](TreeRange trees) { AddByTree(trees); });
    } else {
      const auto find = [&](TreeRange trees) { FindByRow(keys, trees); };
      const size_t groups = std::max<size_t>(8 / rows, 1);
      queue.Work(groups * kLockstep, find, [&](TreeRange trees) { AddByRow(trees); });
    }
  }

 private:
  struct Memory {
    std::array<Path, kMaxWalkRows> paths;
    std::array<Token, kSharePaths> tokens;
  };
  using Reached = std::array<UnsignedKey<Real>, kLockstep>;

  template <class Body>
  void WithInputKeys(Body body) const {
    input_.VisitAs<Real>([&]<class Value>(const Value* values) {
      body(InputKeys<Real, Value>{values, input_.row_stride, input_.column_stride,
                                  plan_.columns.data()});
    });
  }

  TileKeys<Real> MakeTile(simd::Scratch& memory) const {
    const size_t columns = plan_.columns.size(), rows = input_.rows;
    auto* tile = memory.Reserve<UnsignedKey<Real>>(TileSize(rows, columns));
    if (rows < kFewestTileRows) {
      WithInputKeys([&](const auto keys) {
        for (size_t row = 0; row < rows; ++row) {
          for (size_t place = 0; place < columns * kGroupRows; place += kGroupRows) {
            tile[place + row] = keys.At(keys.Start(row), place);
          }
        }
      });
      return {tile, columns};
    }
    FillUnsignedTile<Real>(input_, std::span(plan_.columns).subspan(1), tile + kGroupRows,
                           columns * kGroupRows);
    for (size_t row = 0; row < rows; row += kGroupRows) {
      std::fill_n(tile + row * columns, kGroupRows, 0);
    }
    return {tile, columns};
  }

  void WorkInPlace(TreeQueue& queue) {
    WithInputKeys([&](const auto keys) {
      const auto find = [&](TreeRange trees) {
        const size_t steps = MeanBlindSteps(TreesOf(trees));
        Path* next = paths_;
        uint32_t slot = 0;
        for (size_t row = 0; row < input_.rows; ++row) {
          for (const WalkTree& tree : TreesOf(trees))
            *next++ = {keys.Start(row), tree.root, slot++};
          if (size_t(next - paths_) >= kInPlacePaths || row + 1 == input_.rows) {
            FinishPaths(nodes_, keys, {paths_, std::exchange(next, paths_)}, steps, tokens_);
          }
        }
      };
      const size_t share = std::min(kInPlacePaths, kSharePaths / input_.rows);
      queue.Work(share, find, [&](TreeRange trees) { AddByRow(trees); });
    });
  }

  // A group of rows goes through all trees of a share while its keys are in the first-level cache.
  // Those trees must stay in the second-level cache, beside the next share's.
  size_t TreesPerShare() const {
    const size_t tree_bytes = 2 * sizeof(Node) * plan_.cut_count / plan_.trees.size() + 1;
    const size_t cached = std::max(plan_.share_bytes / tree_bytes, kListedPaths / input_.rows);
    return std::clamp<size_t>(cached, 1, std::min(kShareTrees, kSharePaths / input_.rows));
  }

  void FindByTree(const TileKeys<Real> keys, TreeRange range) {
    const std::span<const WalkTree> trees = TreesOf(range);
    const size_t rows = input_.rows, groups = rows / kLockstep;
    const TopPasser<Real> passer;
    const auto uses_top = [&](const WalkTree& tree) {
      return groups >= 2 && tree.blind_steps >= passer.levels;
    };
    std::array<TreeTop<Real>, kShareTrees> tops;
    for (size_t i = 0; i < trees.size(); ++i) {
      if (uses_top(trees[i])) tops[i].Read(nodes_, trees[i].root, passer.levels);
    }
    // A path's cache misses depend on each other, so they would cost their full latency.
    simd::Prefetcher next_share(WorthFetching(range), std::max<size_t>(groups, 1) * trees.size());

    Path* next = paths_;
    size_t row = 0;
    for (; row + kLockstep <= rows; row += kLockstep) {
      const ptrdiff_t start = keys.Start(row);
      for (size_t i = 0; i < trees.size(); ++i) {
        next_share.FetchShare();
        const WalkTree& tree = trees[i];
        size_t steps = tree.blind_steps;
        Reached reached;
        if (uses_top(tree)) {
          passer.pass(tops[i], keys.tile + start, reached.data());
          steps -= passer.levels;
        } else {
          reached.fill(tree.root);
        }
        StepTogether<1>(nodes_, nodes_, nodes_, keys.tile + start, steps, reached.data());
        next =
            Collect(reached, tree.blind_steps == tree.shape.depth, start, 1, i * rows + row, next);
      }
      if (size_t(next - paths_) >= kListedPaths / 2) {
        FinishPaths(nodes_, keys, {paths_, std::exchange(next, paths_)}, 2, tokens_);
      }
    }
    for (size_t i = 0; i < trees.size(); ++i) {
      for (size_t rest = row; rest < rows; ++rest) {
        *next++ = {keys.Start(rest), trees[i].root, uint32_t(i * rows + rest)};
      }
    }
    FinishPaths(nodes_, keys, {paths_, next}, 2, tokens_);
  }

  void FindByRow(const TileKeys<Real> keys, TreeRange range) {
    const std::span<const WalkTree> trees = TreesOf(range);
    Path* next = paths_;
    size_t first = 0;
    for (; first + kLockstep <= trees.size(); first += kLockstep) {
      Reached roots;
      uint32_t steps = 0, depth = 0;
      for (size_t i = 0; i < kLockstep; ++i) {
        roots[i] = trees[first + i].root;
        steps = std::max(steps, trees[first + i].blind_steps);
        depth = std::max(depth, trees[first + i].shape.depth);
      }
      for (size_t row = 0; row < input_.rows; ++row) {
        Reached reached = roots;
        StepTogether<0>(nodes_, nodes_, nodes_, keys.tile + keys.Start(row), steps, reached.data());
        next =
            Collect(reached, steps == depth, keys.Start(row), 0, row * trees.size() + first, next);
      }
    }
    for (; first < trees.size(); ++first) {
      for (size_t row = 0; row < input_.rows; ++row) {
        *next++ = {keys.Start(row), trees[first].root, uint32_t(row * trees.size() + first)};
      }
    }
    FinishPaths(nodes_, keys, {paths_, next}, 2, tokens_);
  }

  // Writes the tokens of paths that went in lockstep, and appends those that have not ended to
  // `unfinished`. Returns the new end of that list.
  [[gnu::always_inline]] Path* Collect(const Reached& reached, bool all_have_ended,
                                       ptrdiff_t row_start, ptrdiff_t row_step, size_t slot,
                                       Path* unfinished) {
    const Node* nodes = nodes_;
#pragma GCC unroll 16
    for (size_t i = 0; i < kLockstep; ++i) tokens_[slot + i] = nodes[reached[i]].cut;
    if (all_have_ended) return unfinished;
#pragma GCC unroll 16
    for (size_t i = 0; i < kLockstep; ++i) {
      *unfinished = {row_start + ptrdiff_t(i) * row_step, uint32_t(reached[i]), uint32_t(slot + i)};
      unfinished += nodes[reached[i]].jump != 0 ? 1 : 0;
    }
    return unfinished;
  }

  void AddByTree(TreeRange trees) const {
    leaves_.Add({trees, input_.rows, tokens_, input_.rows, 1}, totals_);
  }
  void AddByRow(TreeRange trees) const {
    leaves_.Add({trees, input_.rows, tokens_, 1, trees.size()}, totals_);
  }

  std::span<const WalkTree> TreesOf(TreeRange trees) const {
    return std::span(plan_.trees).subspan(trees.first, trees.size());
  }

  static size_t MeanBlindSteps(std::span<const WalkTree> trees) {
    size_t steps = 0;
    for (const WalkTree& tree : trees) steps += tree.blind_steps;
    return (steps + trees.size() - 1) / trees.size();
  }

  // The nodes of the trees that follow `share`, unless the rows are too few to visit most of them.
  std::span<const std::byte> WorthFetching(TreeRange share) const {
    const size_t end = std::min(share.last + share.size(), plan_.trees.size());
    if (share.last == end) return {};
    const WalkTree &first = plan_.trees[share.last], &last = plan_.trees[end - 1];
    if (last.root < first.root) return {};  // Trees that share splits are stored backwards.
    const auto bytes =
        std::as_bytes(std::span(nodes_ + first.root, nodes_ + last.root + last.nodes));
    const size_t lines_visited = input_.rows * (end - share.last) * first.blind_steps;
    // Fetching a line in order costs about two thirds as much as missing it on a path.
    const size_t lines = bytes.size() / simd::Prefetcher::kLine;
    return bytes.first(2 * lines <= 3 * lines_visited ? bytes.size() : 0);
  }

  const WalkPlan<Real>& plan_;
  const Node* nodes_;
  const LeafTable& leaves_;
  const Matrix& input_;
  const Totals& totals_;
  Path* paths_ = nullptr;
  Token* tokens_ = nullptr;
};

}  // namespace

template <class Real>
void Walk(const WalkPlan<Real>& plan, const LeafTable& leaves, TreeRange trees, WalkOrder order,
          const Matrix& input, const Totals& totals, const Team& team) {
  const size_t part_rows = order == WalkOrder::kByRow ? kGroupRows : plan.tile_rows;
  for (size_t first = 0; first < input.rows; first += part_rows) {
    const Matrix part = input.Rows(first, std::min(part_rows, input.rows - first));
    const Totals part_totals = totals.From(first);
    team.Share(trees, [&](TreeQueue& queue) {
      const auto walk_over = [&](const auto& nodes) {
        Walker(plan, nodes.data(), leaves, part, part_totals).Work(order, queue);
      };
      if constexpr (std::is_same_v<Real, float>) {
        if (const auto* narrow = std::get_if<0>(&plan.nodes)) return walk_over(*narrow);
      }
      walk_over(std::get<1>(plan.nodes));
    });
  }
}

template void Walk(const WalkPlan<float>&, const LeafTable&, TreeRange, WalkOrder, const Matrix&,
                   const Totals&, const Team&);
template void Walk(const WalkPlan<double>&, const LeafTable&, TreeRange, WalkOrder, const Matrix&,
                   const Totals&, const Team&);

}  // namespace ortboost::trees
