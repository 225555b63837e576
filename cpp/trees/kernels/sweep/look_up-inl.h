// Step 3 of the sweep: from the bits of leaf numbers to totals.
#include "trees/kernels/sweep/sweep.h"

#if defined(ORTBOOST_TREES_LOOK_UP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_LOOK_UP_INL_H
#undef ORTBOOST_TREES_LOOK_UP_INL_H
#else
#define ORTBOOST_TREES_LOOK_UP_INL_H
#endif

#include "trees/kernels/sweep/row_bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

// Joins four byte planes into 32-bit words, and passes each vector with its first row.
template <class Use>
HWY_INLINE void Widen(const ByteVec (&planes)[4], Use use) {
  const Bytes d8;
  const hn::Repartition<uint16_t, Bytes> d16;
  const auto halves = [&](size_t row, ByteVec low, ByteVec high) HWY_ATTR {
    const auto a = hn::BitCast(d16, low), b = hn::BitCast(d16, high);
    use(row, hn::InterleaveLower(d16, a, b));
    use(row + kVecBytes / 4, hn::InterleaveUpper(d16, a, b));
  };
  halves(0, hn::InterleaveLower(d8, planes[0], planes[1]),
         hn::InterleaveLower(d8, planes[2], planes[3]));
  halves(kVecBytes / 2, hn::InterleaveUpper(d8, planes[0], planes[1]),
         hn::InterleaveUpper(d8, planes[2], planes[3]));
}

HWY_INLINE void AddWeights(const ByteVec (&planes)[4], float* sums) {
  const hn::Repartition<float, Bytes> d;
  Widen(planes, [&](size_t row, auto weights) HWY_ATTR {
    hn::StoreU(hn::Add(hn::LoadU(d, sums + row), hn::BitCast(d, weights)), d, sums + row);
  });
}

template <size_t kChunks>
void AddShuffled(const WeightChunk* chunks, const uint8_t* numbers, size_t rows, float* sums) {
  const Bytes d;
  for (size_t row = 0; row < rows; row += kVecBytes) {
    ByteVec index = hn::Load(d, numbers + row);
    ByteVec planes[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (size_t chunk = 0; chunk < kChunks; ++chunk) {
      for (size_t byte = 0; byte < 4; ++byte) {
        const ByteVec table = hn::LoadDup128(d, chunks[chunk].planes[byte].data());
        planes[byte] = hn::Xor(planes[byte], hn::TableLookupBytesOr0(table, index));
      }
      index = hn::Sub(index, hn::Set(d, 16));
    }
    AddWeights(planes, sums + row);
  }
}

// `weights` has kTables vectors' worth of leaves: 1, 2 or 4.
template <size_t kTables>
void AddPermuted(const uint32_t* weights, const uint8_t* numbers, size_t rows, float* sums) {
  const Bytes d;
  ByteVec tables[4][kTables];
  for (size_t i = 0; i < kTables; ++i) {
    hn::LoadInterleaved4(d, reinterpret_cast<const uint8_t*>(weights + i * kVecBytes), tables[0][i],
                         tables[1][i], tables[2][i], tables[3][i]);
  }
  for (size_t row = 0; row < rows; row += kVecBytes) {
    const ByteVec number = hn::Load(d, numbers + row);
    const auto index = hn::IndicesFromVec(d, hn::And(number, hn::Set(d, 2 * kVecBytes - 1)));
    ByteVec planes[4];
    for (size_t byte = 0; byte < 4; ++byte) {
      const ByteVec* table = tables[byte];
      if constexpr (kTables == 1) {
        planes[byte] = hn::TableLookupLanes(table[0], index);
      } else {
        planes[byte] = hn::TwoTablesLookupLanes(d, table[0], table[1], index);
      }
      if constexpr (kTables == 4) {
        planes[byte] =
            hn::IfThenElse(hn::TestBit(number, hn::Set(d, 2 * kVecBytes)),
                           hn::TwoTablesLookupLanes(d, table[2], table[3], index), planes[byte]);
      }
    }
    AddWeights(planes, sums + row);
  }
}

// Passes the leaf numbers as 32-bit lanes, with each vector's first row. `high` may be null.
template <class Use>
HWY_INLINE void EachNumber(const uint8_t* low, const uint8_t* high, size_t rows, Use use) {
  const Bytes d;
  for (size_t first = 0; first < rows; first += kVecBytes) {
    const ByteVec planes[4] = {hn::Load(d, low + first),
                               high ? hn::Load(d, high + first) : hn::Zero(d), hn::Zero(d),
                               hn::Zero(d)};
    Widen(planes, [&](size_t row, auto words) HWY_ATTR {
      use(first + row, hn::BitCast(hn::Repartition<int32_t, Bytes>(), words));
    });
  }
}

// The fastest way for this target to add one tree's float weights.
template <class Real>
HWY_INLINE void AddFloats(const SweepPlan<Real>& plan, const SweepTree& tree, const uint8_t* low,
                          const uint8_t* high, size_t rows, float* sums) {
  const uint32_t* weights = &plan.tokens[tree.first_token];
  if constexpr (kHasPermute) {
    static constexpr std::array kByTables = {AddPermuted<1>, AddPermuted<2>, AddPermuted<4>,
                                             AddPermuted<4>};
    if (tree.leaves <= 4 * kVecBytes)
      return kByTables[(tree.leaves - 1) / kVecBytes](weights, low, rows, sums);
  } else if constexpr (kHasShuffle) {
    static constexpr std::array kByChunks = {AddShuffled<1>, AddShuffled<2>, AddShuffled<3>,
                                             AddShuffled<4>, AddShuffled<5>, AddShuffled<6>,
                                             AddShuffled<7>, AddShuffled<8>};
    if (tree.leaves <= kMaxShuffledLeaves) {
      return kByChunks[(tree.leaves - 1) / 16](&plan.chunks[tree.first_chunk], low, rows, sums);
    }
  }
  const hn::Repartition<float, Bytes> d;
  EachNumber(low, high, rows, [&](size_t row, auto numbers) HWY_ATTR {
    const auto gathered = hn::GatherIndex(hn::RebindToUnsigned<decltype(d)>(), weights, numbers);
    hn::StoreU(hn::Add(hn::LoadU(d, sums + row), hn::BitCast(d, gathered)), d, sums + row);
  });
}

// `bits` has 16 masks, and those that the leaf numbers do not need are empty.
template <class Real>
HWY_INLINE void LookUp(const SweepPlan<Real>& plan, size_t index, const LeafTable& leaves,
                       const RowMask* bits, size_t rows, const Totals& totals) {
  const SweepTree& tree = plan.trees[index];
  HWY_ALIGN uint8_t low[kSweepRows];
  HWY_ALIGN uint8_t high_bytes[kSweepRows];
  uint8_t* high = tree.leaves > 256 ? high_bytes : nullptr;
  Transpose(bits->bytes.data(), low);
  if (high) Transpose(bits[8].bytes.data(), high);
  const size_t tree_in_forest = plan.first_tree + index;
  if (leaves.HasFloatWeights()) {
    return AddFloats(plan, tree, low, high, rows,
                     &totals.At<float>(0, leaves.tree_outputs[tree_in_forest]));
  }

  HWY_ALIGN int32_t numbers[kSweepRows];
  EachNumber(low, high, rows, [&](size_t row, auto words) HWY_ATTR {
    hn::Store(words, hn::Repartition<int32_t, Bytes>(), numbers + row);
  });
  if (leaves.HasDoubleWeights()) {
    const double* weights = &plan.doubles[tree.first_token];
    double* sums = &totals.At<double>(0, leaves.tree_outputs[tree_in_forest]);
    for (size_t row = 0; row < rows; ++row) sums[row] += weights[numbers[row]];
    return;
  }
  const Token* table = &plan.tokens[tree.first_token];
  Token tokens[kSweepRows];
  for (size_t row = 0; row < rows; ++row) tokens[row] = table[numbers[row]];
  leaves.AddRows(tree_in_forest, tokens, rows, totals);
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
