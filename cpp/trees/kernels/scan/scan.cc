#include "trees/kernels/scan/scan.h"

#include "simd/config.h"
#include "simd/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/kernels/scan/scan.cc"
#include <hwy/foreach_target.h>

#include "simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

using namespace simd::HWY_NAMESPACE;

// A table of kChunks x 16 bytes, in registers where the target can look bytes up there.
template <size_t kChunks>
class RankTable {
 public:
  explicit RankTable(const uint8_t* ranks) : ranks_(ranks) {
    if constexpr (kHasPermute) {
      for (size_t i = 0; i < kParts; ++i) parts_[i] = hn::Load(Bytes(), ranks + i * kVecBytes);
    } else if constexpr (kHasShuffle) {
      // As in a WeightChunk, each chunk is XORed with the one before.
      for (size_t i = 0; i < kParts; ++i) parts_[i] = hn::LoadDup128(Bytes(), ranks + 16 * i);
      for (size_t i = kParts - 1; i > 0; --i) parts_[i] = hn::Xor(parts_[i], parts_[i - 1]);
    }
  }

  HWY_INLINE ByteVec At(const uint8_t* indices) const {
    const Bytes d;
    ByteVec index = hn::Load(d, indices);
    if constexpr (kHasPermute && kParts == 1) {
      return hn::TableLookupLanes(parts_[0], hn::IndicesFromVec(d, index));
    } else if constexpr (kHasPermute) {
      return hn::TwoTablesLookupLanes(d, parts_[0], parts_[1], hn::IndicesFromVec(d, index));
    } else if constexpr (kHasShuffle) {
      ByteVec found = hn::TableLookupBytesOr0(parts_[0], index);
      for (size_t i = 1; i < kParts; ++i) {
        index = hn::Sub(index, hn::Set(d, 16));
        found = hn::Xor(found, hn::TableLookupBytesOr0(parts_[i], index));
      }
      return found;
    } else {
      HWY_ALIGN uint8_t found[kVecBytes];
      for (size_t i = 0; i < kVecBytes; ++i) found[i] = ranks_[indices[i]];
      return hn::Load(d, found);
    }
  }

 private:
  static constexpr size_t kParts = kHasPermute ? (kChunks + 3) / 4 : kChunks;
  ByteVec parts_[kParts];
  const uint8_t* ranks_;
};

template <size_t kChunks>
void ScanSteps(std::span<const ScanStep> steps, const uint8_t* ranks, const TreeBits* sets,
               uint8_t* leaves) {
  const Bytes d;
  const hn::RebindToSigned<Bytes> signed_bytes;
  const RankTable<kChunks> table(ranks);
  ByteVec lowest[kScanTrees / kVecBytes];
  for (ByteVec& part : lowest) part = hn::Zero(d);
  for (const ScanStep& step : steps) {
    for (size_t first = 0; first < kScanTrees; first += kVecBytes) {
      ByteVec& leaf = lowest[first / kVecBytes];
      auto goes_right = hn::Gt(hn::BitCast(signed_bytes, table.At(&step.byte[first])),
                               hn::Load(signed_bytes, &step.rank[first]));
      if (sets) {
        const auto* bits = reinterpret_cast<const uint8_t*>(sets + (&step - steps.data()));
        goes_right = hn::Or(goes_right, hn::LoadMaskBits(signed_bytes, bits + first / 8));
      }
      const ByteVec target = hn::IfThenElseZero(hn::RebindMask(d, goes_right),
                                                hn::Load(d, &step.first_right_leaf[first]));
      const auto on_path = hn::Eq(leaf, hn::Load(d, &step.first_leaf[first]));
      leaf = hn::Max(leaf, hn::IfThenElseZero(on_path, target));
    }
  }
  for (size_t i = 0; i < kScanTrees; i += kVecBytes)
    hn::Store(lowest[i / kVecBytes], d, leaves + i);
}

// Writes the leaf that each tree of a group ends at. `sets` is null, or has a word for each step.
void ScanGroup(std::span<const ScanStep> steps, const uint8_t* ranks, size_t rank_count,
               const TreeBits* sets, uint8_t* leaves) {
  static constexpr std::array kByChunks = {ScanSteps<1>, ScanSteps<2>, ScanSteps<3>, ScanSteps<4>,
                                           ScanSteps<6>, ScanSteps<6>, ScanSteps<8>, ScanSteps<8>};
  kByChunks[(std::max<size_t>(rank_count, 1) - 1) / 16](steps, ranks, sets, leaves);
}

bool HasShuffles() { return kHasShuffle; }

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::trees {
namespace {

HWY_EXPORT(ScanGroup);
HWY_EXPORT(HasShuffles);

// The searches advance together, so that their loads overlap.
template <class Real, class Value>
void Rank(const ScanPlan<Real>& plan, const Value* row, ptrdiff_t stride, uint8_t* ranks) {
  std::array<UnsignedKey<Real>, kMaxRankBytes> keys;
  const size_t count = plan.ranked_columns.size();
  for (size_t i = 0; i < count; ++i) {
    const Column<Real>& column = plan.ranked_columns[i];
    keys[i] =
        Unsigned<Real>(KeyOf(static_cast<Real>(row[column.feature * stride]), column.nan_key));
  }
  std::array<uint32_t, kMaxRankBytes> nodes;
  std::fill_n(nodes.begin(), count, 1);
  for (size_t level = 0; level < 8; ++level) {
    const UnsignedKey<Real>* cuts = plan.cuts.data();
    for (size_t i = 0; i < count; ++i, cuts += 256)
      nodes[i] = 2 * nodes[i] + (cuts[nodes[i]] < keys[i]);
  }
  for (size_t i = 0; i < count; ++i) ranks[i] = nodes[i] ^ 0x80;
}

// Writes, for each step, the trees whose split is a set that sends the row right.
template <class Real, class Value>
void TestSets(const ScanPlan<Real>& plan, const Value* row, ptrdiff_t stride, TreeBits* right) {
  const size_t steps = plan.groups.items.size();
  std::fill_n(right, steps, 0);
  for (const auto& [column, cuts, table] : plan.set_tables) {
    const Key<Real> key = KeyOf(static_cast<Real>(row[column.feature * stride]), column.nan_key);
    const size_t near = PositionOf<Key<Real>>(cuts, key), rank = near + (cuts[near] < key);
    for (size_t step = 0; step < steps; ++step) right[step] |= table[rank * steps + step];
  }
}

}  // namespace

bool ScanHasShuffles() { return HWY_DYNAMIC_DISPATCH(HasShuffles)(); }

template <class Real>
void Scan(const ScanPlan<Real>& plan, const LeafTable& leaves, const Matrix& input,
          const Totals& totals) {
  alignas(64) std::array<uint8_t, kMaxRankBytes> ranks{};
  alignas(64) std::array<uint8_t, kScanTrees> numbers;
  std::array<Token, kScanTrees> tokens;
  thread_local simd::Scratch scratch;
  // Highway may read eight bytes wherever it loads a mask.
  TreeBits* sets =
      plan.set_tables.empty() ? nullptr : scratch.Reserve<TreeBits>(plan.groups.items.size() + 1);
  for (size_t row = 0; row < input.rows; ++row) {
    input.VisitAs<Real>([&](const auto* values) {
      values += ptrdiff_t(row) * input.row_stride;
      Rank(plan, values, input.column_stride, ranks.data());
      if (sets) TestSets(plan, values, input.column_stride, sets);
    });
    for (size_t first = 0; first < plan.tokens.size(); first += kScanTrees) {
      const size_t group = first / kScanTrees;
      HWY_DYNAMIC_DISPATCH(ScanGroup)(plan.groups[group], ranks.data(), plan.ranked_columns.size(),
                                      sets ? sets + plan.groups.bounds[group] : nullptr,
                                      numbers.data());
      const size_t count = std::min(kScanTrees, plan.tokens.size() - first);
      for (size_t i = 0; i < count; ++i) tokens[i] = plan.tokens[first + i][numbers[i]];
      leaves.AddTrees(first, tokens.data(), count, totals.From(row));
    }
  }
}

template void Scan(const ScanPlan<float>&, const LeafTable&, const Matrix&, const Totals&);
template void Scan(const ScanPlan<double>&, const LeafTable&, const Matrix&, const Totals&);

}  // namespace ortboost::trees
#endif
