// Step 3 of the sweep: from the bits of leaf numbers to totals.
#include "trees/sweep.h"

#if defined(ORTBOOST_TREES_LOOK_UP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_LOOK_UP_INL_H
#undef ORTBOOST_TREES_LOOK_UP_INL_H
#else
#define ORTBOOST_TREES_LOOK_UP_INL_H
#endif

#include "trees/row_bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

// Swaps the kShift x kShift blocks off the diagonal of the bit matrices that span a and b.
template <int kShift>
HWY_INLINE void SwapBits(ByteVec& a, ByteVec& b) {
  const hn::Repartition<uint16_t, Bytes> d;
  const auto low = hn::Set(d, kShift == 4 ? 0x0F0F : kShift == 2 ? 0x3333 : 0x5555);
  const auto change =
      hn::And(hn::Xor(hn::ShiftRight<kShift>(hn::BitCast(d, a)), hn::BitCast(d, b)), low);
  b = hn::Xor(b, hn::BitCast(Bytes(), change));
  a = hn::Xor(a, hn::BitCast(Bytes(), hn::ShiftLeft<kShift>(change)));
}

// Turns eight masks, one per bit of a number, into a byte per row.
HWY_INLINE void Transpose(const RowMask* bits, uint8_t* numbers) {
  for (size_t offset = 0; offset < sizeof(RowMask); offset += kVecBytes) {
    ByteVec v[8];
    for (size_t i = 0; i < 8; ++i) v[i] = hn::Load(Bytes(), bits[i].bytes.data() + offset);
    for (const size_t i : {0, 1, 2, 3}) SwapBits<4>(v[i], v[i + 4]);
    for (const size_t i : {0, 1, 4, 5}) SwapBits<2>(v[i], v[i + 2]);
    for (const size_t i : {0, 2, 4, 6}) SwapBits<1>(v[i], v[i + 1]);
    for (size_t i = 0; i < 8; ++i) hn::Store(v[i], Bytes(), numbers + i * sizeof(RowMask) + offset);
  }
}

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

// x86's byte shuffle reads four bits of an index and gives 0 for a negative one. SSE2 has none, and
// NEON's differs.
inline constexpr bool kHasShuffle = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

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

// `bits` has 16 masks, and those that the leaf numbers do not need are empty.
template <class Real>
HWY_INLINE void LookUp(const SweepPlan<Real>& plan, size_t index, const LeafTable<Real>& leaves,
                       const RowMask* bits, size_t rows, Totals<Real> totals) {
  const SweepTree& tree = plan.trees[index];
  HWY_ALIGN uint8_t low[kSweepRows];
  Transpose(bits, low);
  if constexpr (kHasShuffle && std::is_same_v<Real, float>) {
    static constexpr std::array kByChunks = {AddShuffled<1>, AddShuffled<2>, AddShuffled<3>,
                                             AddShuffled<4>, AddShuffled<5>, AddShuffled<6>,
                                             AddShuffled<7>, AddShuffled<8>};
    if (plan.Shuffles(tree)) {
      float* sums = &totals.At(0, leaves.tree_targets[plan.first_tree + index]);
      return kByChunks[(tree.leaves - 1) / 16](&plan.chunks[tree.first_chunk], low, rows, sums);
    }
  }

  HWY_ALIGN uint8_t high[kSweepRows];
  const bool wide = tree.leaves > 256;
  if (wide) Transpose(bits + 8, high);
  const Bytes d;
  const hn::Repartition<uint32_t, Bytes> d32;
  HWY_ALIGN uint32_t numbers[kSweepRows];
  for (size_t first = 0; first < rows; first += kVecBytes) {
    const ByteVec planes[4] = {hn::Load(d, low + first),
                               wide ? hn::Load(d, high + first) : hn::Zero(d), hn::Zero(d),
                               hn::Zero(d)};
    Widen(planes, [&](size_t row, auto words)
                      HWY_ATTR { hn::Store(hn::BitCast(d32, words), d32, numbers + first + row); });
  }
  const Token<Real>* table = &plan.tokens[tree.first_token];
  Token<Real> tokens[kSweepRows];
  for (size_t row = 0; row < rows; ++row) tokens[row] = table[numbers[row]];
  leaves.AddRows(plan.first_tree + index, tokens, rows, totals);
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
