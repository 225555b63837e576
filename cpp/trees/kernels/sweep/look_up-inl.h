// Step 3 of the sweep: from a byte per row, in packed order, to totals. Where a tree's weights fit
// in registers, vectors look them up there. NumberedLeaves adds the other trees.
#include "trees/kernels/sweep/sweep.h"

#if defined(ORTBOOST_TREES_LOOK_UP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_LOOK_UP_INL_H
#undef ORTBOOST_TREES_LOOK_UP_INL_H
#else
#define ORTBOOST_TREES_LOOK_UP_INL_H
#endif

#include "simd/bytes-inl.h"
#include "simd/pick-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

using namespace simd::HWY_NAMESPACE;

using Words = hn::Repartition<uint32_t, Bytes>;
inline constexpr size_t kVecWords = kVecBytes / 4;

// Joins four planes of bytes into float32 weights, which also undoes the packed order, and adds
// them to the sums.
HWY_INLINE void AddPlanes(const ByteVec (&planes)[4], float* sums) {
  const Bytes d8;
  const hn::Repartition<uint16_t, Bytes> d16;
  const hn::Repartition<float, Bytes> d;
  const auto add = [&](size_t row, auto weights) HWY_ATTR {
    hn::StoreU(hn::Add(hn::LoadU(d, sums + row), hn::BitCast(d, weights)), d, sums + row);
  };
  const auto add_half = [&](size_t row, ByteVec low, ByteVec high) HWY_ATTR {
    const auto a = hn::BitCast(d16, low), b = hn::BitCast(d16, high);
    add(row, hn::InterleaveLower(d16, a, b));
    add(row + kVecWords, hn::InterleaveUpper(d16, a, b));
  };
  add_half(0, hn::InterleaveLower(d8, planes[0], planes[1]),
           hn::InterleaveLower(d8, planes[2], planes[3]));
  add_half(2 * kVecWords, hn::InterleaveUpper(d8, planes[0], planes[1]),
           hn::InterleaveUpper(d8, planes[2], planes[3]));
}

// With AVX2: see WeightChunk. kVectors vectors of rows share the loads of the chunks.
template <size_t kChunks, size_t kVectors>
HWY_INLINE void AddShuffledVectors(const WeightChunk* chunks, const uint8_t* numbers, float* sums) {
  const Bytes d;
  ByteVec index[kVectors], planes[kVectors][4];
  for (size_t v = 0; v < kVectors; ++v) index[v] = hn::Load(d, numbers + v * kVecBytes);
  for (size_t chunk = 0; chunk < kChunks; ++chunk) {
    for (size_t byte = 0; byte < 4; ++byte) {
      const ByteVec table = hn::LoadDup128(d, chunks[chunk].planes[byte].data());
      for (size_t v = 0; v < kVectors; ++v) {
        const ByteVec found = hn::TableLookupBytesOr0(table, index[v]);
        planes[v][byte] = chunk == 0 ? found : hn::Xor(planes[v][byte], found);
      }
    }
    for (ByteVec& next : index) next = hn::Sub(next, hn::Set(d, 16));
  }
  for (size_t v = 0; v < kVectors; ++v) AddPlanes(planes[v], sums + v * kVecBytes);
}

template <size_t kChunks>
void AddShuffled(const WeightChunk* chunks, const uint8_t* numbers, size_t rows, float* sums) {
  size_t row = 0;
  for (; row + kVecBytes < rows; row += 2 * kVecBytes) {
    AddShuffledVectors<kChunks, 2>(chunks, numbers + row, sums + row);
  }
  if (row < rows) AddShuffledVectors<kChunks, 1>(chunks, numbers + row, sums + row);
}

// With VBMI, one permutation looks up a byte of 64 or 128 weights. The tree has up to kTables * 64
// leaves, and kTables is 1, 2 or 4.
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
    AddPlanes(planes, sums + row);
  }
}

// With AVX-512, one permutation looks up 32 words of 32 bits. A float64 weight is two such words.
// The tree has up to kParts * 16 leaves.
template <size_t kParts, class Weight, class Sum>
void AddPicked(const Weight* weights, const uint8_t* numbers, size_t rows, Sum* sums) {
  const Words d;
  const hn::Repartition<Sum, Bytes> sum_tag;
  const auto* words = reinterpret_cast<const uint32_t*>(weights);
  hn::Vec<Words> low[kParts], high[kParts];
  for (size_t i = 0; i < kParts; ++i) {
    if constexpr (sizeof(Sum) == 4) {
      low[i] = hn::LoadU(d, words + i * kVecWords);
    } else {
      hn::LoadInterleaved2(d, words + 2 * i * kVecWords, low[i], high[i]);
    }
  }
  const auto add = [&](size_t row, auto found) HWY_ATTR {
    const auto sum = hn::Add(hn::LoadU(sum_tag, sums + row), hn::BitCast(sum_tag, found));
    hn::StoreU(sum, sum_tag, sums + row);
  };
  // After this shuffle, byte q of word i is the number of row 16q + i.
  const ByteVec by_quarter =
      hn::Dup128VecFromValues(Bytes(), 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  for (size_t first = 0; first < rows; first += kVecBytes) {
    auto index =
        hn::BitCast(d, hn::TableLookupBytes(hn::Load(Bytes(), numbers + first), by_quarter));
    for (size_t row = first; row < std::min(rows, first + kVecBytes); row += kVecWords) {
      const auto found = Pick<kParts>(d, [&](size_t i) HWY_ATTR { return low[i]; }, index);
      if constexpr (sizeof(Sum) == 4) {
        add(row, found);
      } else {
        const auto found_high = Pick<kParts>(d, [&](size_t i) HWY_ATTR { return high[i]; }, index);
        add(row, hn::InterleaveWholeLower(d, found, found_high));
        add(row + kVecWords / 2, hn::InterleaveWholeUpper(d, found, found_high));
      }
      index = hn::ShiftRight<8>(index);
    }
  }
}

// The most leaves that a tree may have for AddInRegisters.
inline size_t MostLeavesInRegisters(const LeafTable& table) {
  if (table.HasFloatWeights()) return kVecBytes == 64 ? 256 : kHasShuffle ? kMaxShuffledLeaves : 0;
  return table.HasDoubleWeights() && kVecBytes == 64 ? 128 : 0;
}

// It is a template so that a target compiles only the functions that it uses.
template <size_t kTargetBytes = kVecBytes>
HWY_INLINE void AddInRegisters(const SweptTrees& swept, size_t index, const uint8_t* numbers,
                               size_t rows, const Totals& totals) {
  const SweptTree& tree = swept.trees[index];
  const size_t output = swept.leaves.OutputOf(index), last_leaf = tree.leaves - 1;
  if constexpr (kTargetBytes == 64) {
    if (swept.leaves.table().sums_in_float64) {
      static constexpr std::array kByParts = {
          AddPicked<1, double, double>, AddPicked<2, double, double>, AddPicked<4, double, double>,
          AddPicked<8, double, double>};
      return kByParts[std::bit_width(last_leaf / 16)](swept.leaves.DoublesOf(index).data(), numbers,
                                                      rows, &totals.At<double>(0, output));
    }
  }
  float* sums = &totals.At<float>(0, output);
  const Token* weights = swept.leaves.TokensOf(index).data();
  if constexpr (kTargetBytes == 64 && kHasPermute) {
    static constexpr std::array kByTables = {AddPermuted<1>, AddPermuted<2>, AddPermuted<4>};
    kByTables[std::bit_width(last_leaf / 64)](weights, numbers, rows, sums);
  } else if constexpr (kTargetBytes == 64) {
    static constexpr std::array kByParts = {AddPicked<1, Token, float>, AddPicked<2, Token, float>,
                                            AddPicked<4, Token, float>, AddPicked<8, Token, float>,
                                            AddPicked<16, Token, float>};
    kByParts[std::bit_width(last_leaf / 16)](weights, numbers, rows, sums);
  } else if constexpr (kTargetBytes == 32) {
    static constexpr std::array kByChunks = {AddShuffled<1>, AddShuffled<2>, AddShuffled<3>,
                                             AddShuffled<4>, AddShuffled<5>, AddShuffled<6>};
    kByChunks[last_leaf / 16](&swept.chunks[tree.first_chunk], numbers, rows, sums);
  }
}

// Joins the bytes of leaf numbers, and puts the rows in their own order. `high` may be null.
HWY_INLINE void Unpack(const uint8_t* low, const uint8_t* high, size_t rows, LeafNumber* numbers) {
  const Words d;
  const hn::Repartition<LeafNumber, Bytes> d16;
  // Rows move in words of four. Word b of the result's quarter q is word q of 128-bit block b.
  constexpr int kBlockBits = std::countr_zero(kVecBytes / 16);
  const auto word = hn::Iota(d, 0), block = hn::And(word, hn::Set(d, (1 << kBlockBits) - 1));
  const auto order =
      hn::IndicesFromVec(d, hn::Or(hn::ShiftLeft<2>(block), hn::ShiftRight<kBlockBits>(word)));
  const auto load = [&](const uint8_t* bytes) HWY_ATTR {
    const ByteVec packed = hn::Load(Bytes(), bytes);
    if constexpr (kBlockBits == 0) return packed;
    return hn::BitCast(Bytes(), hn::TableLookupLanes(hn::BitCast(d, packed), order));
  };
  for (size_t row = 0; row < rows; row += kVecBytes) {
    const ByteVec lows = load(low + row);
    auto first = hn::PromoteLowerTo(d16, lows), second = hn::PromoteUpperTo(d16, lows);
    if (high) {
      const ByteVec highs = load(high + row);
      first = hn::Or(first, hn::ShiftLeft<8>(hn::PromoteLowerTo(d16, highs)));
      second = hn::Or(second, hn::ShiftLeft<8>(hn::PromoteUpperTo(d16, highs)));
    }
    hn::Store(first, d16, numbers + row);
    hn::Store(second, d16, numbers + row + kVecBytes / 2);
  }
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
