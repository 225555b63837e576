// Step 2 of the sweep: from the masks of the tests to the bits of one tree's leaf numbers.
#include "trees/kernels/sweep/sweep.h"

#if defined(ORTBOOST_TREES_NUMBER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTBOOST_TREES_NUMBER_INL_H
#undef ORTBOOST_TREES_NUMBER_INL_H
#else
#define ORTBOOST_TREES_NUMBER_INL_H
#endif

#include "trees/kernels/sweep/row_bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

// The mask that a plan's scaled index stands for.
template <size_t kBytes, class Byte>
HWY_INLINE Byte* MaskAt(Byte* masks, size_t scaled_index) {
  return masks + scaled_index * (kBytes / kIndexScale);
}

// In a lopsided tree, beyond[i] is the mask of the rows that end at leaf i or to its right. A row
// is beyond a split's middle if it is beyond the whole subtree, or if it has come as far as the
// subtree's first leaf and goes right.
//
//      t0          rows                               a b c d
//     /  \         t0 (goes right)                    0 1 1 1
//    0    t1       t1                                 1 0 1 0
//        /  \      beyond[1] = all & t0               0 1 1 1
//       1    2     beyond[2] = beyond[1] & t1         0 0 1 0
//                  leaf = the last mask that is set   0 1 2 1
//
// beyond[0] must be full. This also empties the masks from `leaves` to the next multiple of 8.
template <size_t kBytes>
HWY_INLINE void FillBeyond(std::span<const SweepStep> steps, size_t leaves, const uint8_t* masks,
                           uint8_t* beyond) {
  using Bits = RowBits<kBytes>;
  const auto load = [](const uint8_t* array, size_t index)
                        HWY_ATTR { return Bits::Load(MaskAt<kBytes>(array, index)); };
  for (size_t i = 0; i < 8; ++i) Bits::None().Store(beyond, leaves + i);
  for (const SweepStep& step : steps) {
    const Bits first = load(beyond, step.first), end = load(beyond, step.end);
    const Bits middle = end | (first & load(masks, step.test));
    const Bits left = middle | (first & load(masks, step.left_test));
    const Bits right = end | (middle & load(masks, step.right_test));
    // The compiler must assume that a store changes the step, so all of it is read first.
    const size_t at = step.middle, left_at = step.left_middle, right_at = step.right_middle;
    middle.Store(MaskAt<kBytes>(beyond, at));
    left.Store(MaskAt<kBytes>(beyond, left_at));
    right.Store(MaskAt<kBytes>(beyond, right_at));
  }
}

// When counting up from 0, bit b flips at each multiple of 2^b. A row has counted up to its own
// leaf, so bit b of its number is the XOR of beyond[i] over those multiples:
//
//   bit 2 = beyond[4]
//   bit 1 = bit 2 ^ beyond[2] ^ beyond[6]
//   bit 0 = bit 1 ^ beyond[1] ^ beyond[3] ^ beyond[5] ^ beyond[7]
//
// The first loop gives each mask to the highest bit that it flips. Each bit then takes in the next.
template <size_t kBytes>
HWY_INLINE void NumberLopsided(const uint8_t* beyond, size_t leaves, uint8_t* bits) {
  using Bits = RowBits<kBytes>;
  Bits bit0 = Bits::None(), bit1 = bit0, bit2 = bit0;
  for (size_t first = 0; first < leaves; first += 8) {
    const auto at = [&](size_t i) HWY_ATTR { return Bits::Load(beyond, first + i); };
    bit0 = bit0 ^ (at(1) ^ at(3)) ^ (at(5) ^ at(7));
    bit1 = bit1 ^ at(2) ^ at(6);
    bit2 = bit2 ^ at(4);
    if (first == 0) continue;
    const size_t highest = std::countr_zero(first);
    (Bits::Load(bits, highest) ^ at(0)).Store(bits, highest);
  }
  Bits higher = Bits::None();
  for (size_t bit = std::bit_width(leaves - 1); bit-- > 3;) {
    higher = higher ^ Bits::Load(bits, bit);
    higher.Store(bits, bit);
  }
  (higher = higher ^ bit2).Store(bits, 2);
  (higher = higher ^ bit1).Store(bits, 1);
  (higher ^ bit0).Store(bits, 0);
}

// In a complete tree, the number of a leaf spells the way to it: each right turn sets the bit of
// its level. This sends `rows` down a subtree of kLevels levels, whose tests start at `tests`.
template <size_t kLevels, size_t kBytes, class V>
ORTBOOST_UNROLL_CALLS void Route(V rows, const uint32_t* tests, const uint8_t* masks, V* bits) {
  const V right = hn::And(rows, hn::Load(hn::DFromV<V>(), MaskAt<kBytes>(masks, tests[0])));
  bits[kLevels - 1] = hn::Or(bits[kLevels - 1], right);
  if constexpr (kLevels > 1) {
    Route<kLevels - 1, kBytes>(hn::Xor(rows, right), tests + 1, masks, bits);
    Route<kLevels - 1, kBytes>(right, tests + (1 << (kLevels - 1)), masks, bits);
  }
}

// Routes one vector's worth of the mask `rows` at a time, so that all else stays in registers.
template <size_t kLevels, size_t kBytes>
void RouteInRegisters(const uint8_t* rows, const uint32_t* tests, const uint8_t* masks,
                      uint8_t* bits) {
  const hn::CappedTag<uint8_t, kBytes> d;
#pragma GCC unroll 1
  for (size_t offset = 0; offset < kBytes; offset += hn::Lanes(d)) {
    hn::Vec<decltype(d)> parts[kLevels];
    for (size_t i = 0; i < kLevels; ++i) parts[i] = hn::Load(d, bits + i * kBytes + offset);
    Route<kLevels, kBytes>(hn::Load(d, rows + offset), tests, masks + offset, parts);
    for (size_t i = 0; i < kLevels; ++i) hn::Store(parts[i], d, bits + i * kBytes + offset);
  }
}

// The same for two or more levels. Unrolling more than six would only make the code larger.
template <size_t kBytes>
void NumberComplete(size_t levels, const uint8_t* rows, const uint32_t* tests, const uint8_t* masks,
                    uint8_t* bits) {
  static constexpr std::array kUnrolled = {RouteInRegisters<2, kBytes>, RouteInRegisters<3, kBytes>,
                                           RouteInRegisters<4, kBytes>, RouteInRegisters<5, kBytes>,
                                           RouteInRegisters<6, kBytes>};
  if (levels - 2 < kUnrolled.size()) return kUnrolled[levels - 2](rows, tests, masks, bits);
  using Bits = RowBits<kBytes>;
  const Bits right = Bits::Load(rows) & Bits::Load(MaskAt<kBytes>(masks, tests[0]));
  (Bits::Load(bits, levels - 1) | right).Store(bits, levels - 1);
  HWY_ALIGN_MAX uint8_t sides[2 * kBytes];
  (Bits::Load(rows) ^ right).Store(sides, 0);
  right.Store(sides, 1);
  for (size_t side = 0; side < 2; ++side) {
    const size_t first_test = side == 0 ? 1 : size_t{1} << (levels - 1);
    NumberComplete<kBytes>(levels - 1, sides + side * kBytes, tests + first_test, masks, bits);
  }
}

// Writes the low byte of each row's leaf number, in packed order. If the tree has more than 256
// leaves, it writes the high byte too. `beyond` has room for kSpareLeaf + 1 masks, and its first is
// full.
template <size_t kBytes>
void NumberLeaves(const SweptTrees& swept, size_t index, size_t rows, const uint8_t* masks,
                  uint8_t* beyond, uint8_t* low, uint8_t* high) {
  using Bits = RowBits<kBytes>;
  const SweptTree tree = swept.trees[index];
  const std::span<const uint32_t> tests = swept.tests[index];
  HWY_ALIGN_MAX uint8_t bits[16 * kBytes];
  for (size_t bit = 0; bit < 8; ++bit) Bits::None().Store(bits, bit);
  if (tree.leaves > 256) std::fill_n(bits + 8 * kBytes, 8 * kBytes, 0);
  switch (tree.form) {
    case TreeForm::kSymmetric:  // The tests themselves are the bits.
      for (size_t level = 0; level < tests.size(); ++level) {
        Bits::Load(MaskAt<kBytes>(masks, tests[level])).Store(bits, tests.size() - 1 - level);
      }
      break;
    case TreeForm::kComplete:  // It has two levels or more, since a tree of one is symmetric.
      NumberComplete<kBytes>(std::countr_zero(tree.leaves), beyond, tests.data(), masks, bits);
      break;
    case TreeForm::kLopsided:
      FillBeyond<kBytes>(swept.steps[index], tree.leaves, masks, beyond);
      NumberLopsided<kBytes>(beyond, tree.leaves, bits);
      break;
  }
  if (kBytes == 8 && rows <= kVecBytes) {
    GatherBits(bits, std::min<size_t>(std::bit_width(tree.leaves - 1), 8), low);
  } else {
    Transpose<kBytes>(bits, low);
  }
  if (tree.leaves > 256) Transpose<kBytes>(bits + 8 * kBytes, high);
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
