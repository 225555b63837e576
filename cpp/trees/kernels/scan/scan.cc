#include "trees/kernels/scan/scan.h"

#include "simd/config.h"

#ifndef ORTBOOST_TREES_SCAN_ONCE
#define ORTBOOST_TREES_SCAN_ONCE
namespace ortboost::trees {

// So many rows go through a group of trees while it is in the first-level cache.
constexpr size_t kScanRows = 16;

// A row, as the trees read it.
struct alignas(64) RankedRow {
  std::array<uint8_t, kMaxRankBytes> table;
  // For each SetTable, where the answers for the row's rank start.
  std::array<const TreeBits*, kMaxRankBytes> sets;
};

struct RankedRows {
  std::span<const RankedRow> rows;
  size_t entries, set_tables;
};

}  // namespace ortboost::trees
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/kernels/scan/scan.cc"
#include <hwy/foreach_target.h>

#include "simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

using namespace simd::HWY_NAMESPACE;

inline constexpr size_t kMaxLevels = std::countr_zero(kMaxScanLeaves);

using SignedBytes = hn::RebindToSigned<Bytes>;

// How many of one round's cuts the key is above.
template <class K>
HWY_INLINE size_t CountCutsBelow(const K* cuts, K key) {
  constexpr size_t kRound = RankSearch<float>::kRound;
  const hn::CappedTag<K, kRound> d;
  size_t count = 0;
  for (size_t i = 0; i < kRound; i += hn::Lanes(d)) {
    count += hn::CountTrue(d, hn::Gt(hn::Set(d, key), hn::Load(d, cuts + i)));
  }
  return count;
}

// Fills in a row's table, and finds its answers in each SetTable.
template <class Real>
void RankRow(const ScanPlan<Real>& plan, const Matrix& input, size_t row, RankedRow& ranked) {
  constexpr size_t kRound = RankSearch<Real>::kRound;
  const std::span<const Column<Real>> columns = plan.ranked_columns;
  std::array<Key<Real>, kMaxRankBytes> keys;
  input.VisitAs<Real>([&](const auto* values) HWY_ATTR {
    const auto key_of = [cells = values + ptrdiff_t(row) * input.row_stride,
                         stride = input.column_stride](const Column<Real>& column) {
      return KeyOf(static_cast<Real>(cells[column.feature * stride]), column.nan_key);
    };
    for (size_t i = 0; i < columns.size(); ++i) keys[i] = key_of(columns[i]);
    for (size_t i = 0; i < plan.set_tables.size(); ++i) {
      const SetTable<Real>& table = plan.set_tables[i];
      const Key<Real> key = key_of(table.column);
      const size_t near = PositionOf<Key<Real>>(table.cuts, key);
      const size_t rank = table.cuts[near] < key ? near + 1 : near;
      ranked.sets[i] = table.right.data() + rank * plan.scanned.tests.size();
    }
  });
  // Each round has a loop of its own, so that the columns' searches overlap.
  const RankSearch<Real>* searches = plan.searches.data();
  ranked.table = {};
  for (size_t i = 0; i < columns.size(); ++i) {
    ranked.table[i] = kRound * CountCutsBelow(searches[i].cuts.data(), keys[i]);
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    const size_t first = ranked.table[i];
    ranked.table[i] = first + CountCutsBelow(&searches[i].cuts[kRound + first], keys[i]) - 128;
  }
  if constexpr (kHasShuffle && !kHasPermute) {
    // A shuffle looks up a chunk of 16 bytes, and gives 0 for an index below its chunk. So each
    // chunk is XORed with the one before, and an entry is then the XOR of what all chunks give.
    const hn::Full128<uint8_t> d;
    for (uint8_t* chunk = &ranked.table[kMaxRankBytes - 16]; chunk > ranked.table.data();
         chunk -= 16) {
      hn::Store(hn::Xor(hn::Load(d, chunk), hn::Load(d, chunk - 16)), d, chunk);
    }
  }
}

// Looks entries up in a row's table, which has `chunks` x 16 of them.
HWY_INLINE ByteVec LookUp(const uint8_t* table, size_t chunks, ByteVec entry) {
  const Bytes d;
  if constexpr (kHasPermute) {
    const auto indices = hn::IndicesFromVec(d, entry);
    if (16 * chunks <= kVecBytes) return hn::TableLookupLanes(hn::Load(d, table), indices);
    return hn::TwoTablesLookupLanes(d, hn::Load(d, table), hn::Load(d, table + kVecBytes), indices);
  } else if constexpr (kHasShuffle) {
    ByteVec found = hn::TableLookupBytesOr0(hn::LoadDup128(d, table), entry);
    for (size_t i = 1; i < chunks; ++i) {
      entry = hn::Sub(entry, hn::Set(d, 16));
      found = hn::Xor(found, hn::TableLookupBytesOr0(hn::LoadDup128(d, table + 16 * i), entry));
    }
    return found;
  } else {
    HWY_ALIGN uint8_t bytes[kVecBytes];
    hn::Store(entry, d, bytes);
    for (uint8_t& byte : bytes) byte = table[byte];
    return hn::Load(d, bytes);
  }
}

HWY_INLINE hn::Mask<Bytes> IsAbove(ByteVec a, ByteVec b) {
  const SignedBytes d;
  return hn::RebindMask(Bytes(), hn::Gt(hn::BitCast(d, a), hn::BitCast(d, b)));
}

// Reads one vector's worth of a group's trees, which start at `lane`.
struct GroupPart {
  HWY_INLINE ByteVec Entry(size_t test) const {
    return hn::Load(Bytes(), &tests[test].entry[lane]);
  }
  HWY_INLINE ByteVec Rank(size_t test) const {
    return hn::BitCast(Bytes(), hn::Load(SignedBytes(), &tests[test].rank[lane]));
  }
  HWY_INLINE hn::Mask<Bytes> IsInSet(size_t test) const {
    return hn::LoadMaskBits(Bytes(), reinterpret_cast<const uint8_t*>(sets + test) + lane / 8);
  }
  template <bool kHasSets>
  HWY_INLINE hn::Mask<Bytes> GoesRight(const uint8_t* table, size_t chunks, size_t test) const {
    const auto is_above = IsAbove(LookUp(table, chunks, Entry(test)), Rank(test));
    if constexpr (kHasSets) return hn::Or(is_above, IsInSet(test));
    return is_above;
  }

  const ScanTest* tests;
  const TreeBits* sets;  // A word for each test, if the forest has sets.
  size_t lane;
};

// Gives each tree `load(node)`, for the node that it has reached on level kLevel of a complete
// tree. `turns` has the trees that went right, for each level above.
template <size_t kLevel, size_t kAbove = 0, class Load>
ORTBOOST_UNROLL_CALLS ByteVec SelectNode(const hn::Mask<Bytes>* turns, Load load, size_t node = 0) {
  if constexpr (kAbove == kLevel) {
    return load(node);
  } else {
    return hn::IfThenElse(turns[kAbove], SelectNode<kLevel, kAbove + 1>(turns, load, 2 * node + 1),
                          SelectNode<kLevel, kAbove + 1>(turns, load, 2 * node));
  }
}

// The trees whose node, among the `count` from `first` on, is a set that sends the row right.
HWY_NOINLINE hn::Mask<Bytes> SelectSet(const GroupPart& part, size_t first, size_t count,
                                       ByteVec node) {
  const Bytes d;
  auto is_in_set = hn::MaskFalse(d);
  for (size_t test = first; test < first + count; ++test, node = hn::Sub(node, hn::Set(d, 1))) {
    is_in_set = hn::Or(is_in_set, hn::And(hn::Eq(node, hn::Zero(d)), part.IsInSet(test)));
  }
  return is_in_set;
}

// The number of a node within its level spells the way to it. A true mask is -1.
HWY_INLINE ByteVec Child(ByteVec node, hn::Mask<Bytes> goes_right) {
  return hn::Sub(hn::Add(node, node), hn::VecFromMask(Bytes(), goes_right));
}

// Goes from `node` on level kLevel down to the leaves. On each level, every tree selects the test
// of the node that it has reached, and answers only that.
template <size_t kLevel, bool kHasSets>
HWY_INLINE ByteVec Descend(const uint8_t* table, size_t chunks, size_t levels,
                           const GroupPart& part, hn::Mask<Bytes>* turns, ByteVec node) {
  constexpr size_t kFirst = (1 << kLevel) - 1;
  const ByteVec entry =
      SelectNode<kLevel>(turns, [&](size_t i) HWY_ATTR { return part.Entry(kFirst + i); });
  const ByteVec rank =
      SelectNode<kLevel>(turns, [&](size_t i) HWY_ATTR { return part.Rank(kFirst + i); });
  turns[kLevel] = IsAbove(LookUp(table, chunks, entry), rank);
  if constexpr (kHasSets) {
    turns[kLevel] = hn::Or(turns[kLevel], SelectSet(part, kFirst, 1 << kLevel, node));
  }
  node = Child(node, turns[kLevel]);
  if constexpr (kLevel + 1 < kMaxLevels) {
    if (kLevel + 1 < levels) {
      return Descend<kLevel + 1, kHasSets>(table, chunks, levels, part, turns, node);
    }
  }
  return node;
}

template <bool kHasSets>
HWY_NOINLINE ByteVec ScanComplete(const uint8_t* table, size_t chunks, size_t levels,
                                  const GroupPart& shared) {
  const GroupPart part = shared;
  hn::Mask<Bytes> turns[kMaxLevels];
  return Descend<0, kHasSets>(table, chunks, levels, part, turns, hn::Zero(Bytes()));
}

// Writes the number of the leaf that a row reaches in each tree of a group. The row's table has at
// most kChunks x 16 entries.
template <size_t kChunks, bool kHasSets>
void ScanRow(const ScannedTrees& scanned, const ScanGroup& group, const uint8_t* table,
             const TreeBits* sets, LeafNumber* numbers) {
  const Bytes d;
  constexpr size_t kParts = kScanTrees / kVecBytes;
  const auto part = [&, tests = scanned.tests.data() + group.first_test](size_t i) {
    return GroupPart{tests, sets, i * kVecBytes};
  };
  ByteVec leaves[kParts];
  for (ByteVec& leaf : leaves) leaf = hn::Zero(d);

  if (group.form == TreeForm::kSymmetric) {
    for (size_t level = 0; level < group.levels; ++level) {
      for (size_t i = 0; i < kParts; ++i) {
        leaves[i] = Child(leaves[i], part(i).template GoesRight<kHasSets>(table, kChunks, level));
      }
    }
  } else if (group.form == TreeForm::kComplete) {
    for (size_t i = 0; i < kParts; ++i) {
      leaves[i] = ScanComplete<kHasSets>(table, kChunks, group.levels, part(i));
    }
  } else {
    // Each tree keeps the lowest leaf that the row may still reach. Parents come first, so a split
    // is on the row's path exactly if that leaf is the split's first. If the row then goes right,
    // the lowest leaf becomes the first of the right side.
    const ScanPlace* places = scanned.places.data() + group.first_place;
    for (size_t test = 0; test < group.tests; ++test) {
      for (size_t i = 0; i < kParts; ++i) {
        const auto goes_right = part(i).template GoesRight<kHasSets>(table, kChunks, test);
        const ByteVec first = hn::Load(d, &places[test].first_leaf[i * kVecBytes]);
        const ByteVec right = hn::Load(d, &places[test].first_right_leaf[i * kVecBytes]);
        const ByteVec next = hn::IfThenElseZero(goes_right, right);
        leaves[i] = hn::Max(leaves[i], hn::IfThenElseZero(hn::Eq(leaves[i], first), next));
      }
    }
  }

  const hn::Repartition<LeafNumber, Bytes> d16;
  for (size_t i = 0; i < kParts; ++i, numbers += kVecBytes) {
    hn::Store(hn::PromoteLowerTo(d16, leaves[i]), d16, numbers);
    hn::Store(hn::PromoteUpperTo(d16, leaves[i]), d16, numbers + kVecBytes / 2);
  }
}

// ScanRow for a table of this many entries.
template <bool kHasSets>
auto ScanRowFor(size_t entries) {
  // Fewer variants are compiled where the size of the table makes less of a difference.
  constexpr auto kUsed = [](size_t chunks) -> size_t {
    if (!kHasShuffle) return 8;
    return kHasPermute ? (chunks + 3) / 4 * 4 : chunks;
  };
  static constexpr std::array kByChunks = {
      ScanRow<kUsed(1), kHasSets>, ScanRow<kUsed(2), kHasSets>, ScanRow<kUsed(3), kHasSets>,
      ScanRow<kUsed(4), kHasSets>, ScanRow<kUsed(6), kHasSets>, ScanRow<kUsed(6), kHasSets>,
      ScanRow<kUsed(8), kHasSets>, ScanRow<kUsed(8), kHasSets>};
  return kByChunks[(std::max<size_t>(entries, 1) - 1) / 16];
}

// Writes, for each test of a group, the trees in which it is a set that sends the row right.
HWY_INLINE void JoinSets(std::span<const TreeBits* const> tables, const ScanGroup& group,
                         TreeBits* HWY_RESTRICT right) {
  const size_t tests = group.tests;
  std::copy_n(tables[0] + group.first_test, tests, right);
  for (const TreeBits* table : tables.subspan(1)) {
    const TreeBits* HWY_RESTRICT answers = table + group.first_test;
    for (size_t i = 0; i < tests; ++i) right[i] |= answers[i];
  }
}

void ScanTrees(const ScannedTrees& scanned, const RankedRows& ranked, const Totals& totals,
               TreeQueue& queue) {
  const bool has_sets = ranked.set_tables > 0;
  const auto scan_row = (has_sets ? ScanRowFor<true> : ScanRowFor<false>)(ranked.entries);
  HWY_ALIGN_MAX LeafNumber numbers[kScanRows * kScanTrees];
  // Highway may read eight bytes wherever it loads a mask, so there is a spare word.
  HWY_ALIGN_MAX TreeBits sets[kMaxScanLeaves];
  const auto find = [&](TreeRange share) HWY_ATTR {
    const ScanGroup& group = scanned.groups[share.first / kScanTrees];
    for (size_t i = 0; i < ranked.rows.size(); ++i) {
      const RankedRow& row = ranked.rows[i];
      if (has_sets) JoinSets(std::span(row.sets).first(ranked.set_tables), group, sets);
      scan_row(scanned, group, row.table.data(), sets, numbers + i * kScanTrees);
    }
  };
  queue.Work(kScanTrees, find, [&](TreeRange share) {
    scanned.leaves.AddByRow(share, numbers, ranked.rows.size(), totals);
  });
}

template <class Real>
void ScanRows(const ScanPlan<Real>& plan, const Matrix& input, const Totals& totals,
              TreeQueue& queue) {
  std::array<RankedRow, kScanRows> rows;
  for (size_t row = 0; row < input.rows; ++row) RankRow(plan, input, row, rows[row]);
  const RankedRows ranked{std::span(rows).first(input.rows), plan.searches.size(),
                          plan.set_tables.size()};
  ScanTrees(plan.scanned, ranked, totals, queue);
}

bool HasShuffles() { return kHasShuffle; }

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::trees {

HWY_EXPORT(HasShuffles);

bool ScanHasShuffles() { return HWY_DYNAMIC_DISPATCH(HasShuffles)(); }

template <class Real>
void Scan(const ScanPlan<Real>& plan, const Matrix& input, const Totals& totals, const Team& team) {
  for (size_t first = 0; first < input.rows; first += kScanRows) {
    const Matrix rows = input.Rows(first, std::min(kScanRows, input.rows - first));
    team.Share({0, plan.scanned.leaves.trees()}, [&](TreeQueue& queue) {
      HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(ScanRows<Real>)(plan, rows, totals.From(first), queue);
    });
  }
}

template void Scan(const ScanPlan<float>&, const Matrix&, const Totals&, const Team&);
template void Scan(const ScanPlan<double>&, const Matrix&, const Totals&, const Team&);

}  // namespace ortboost::trees
#endif
