#include "trees/kernels/sweep/sweep.h"

#include "simd/config.h"
#include "simd/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/kernels/sweep/sweep.cc"
#include <hwy/foreach_target.h>

#include "trees/kernels/sweep/bin-inl.h"
#include "trees/kernels/sweep/look_up-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

// Fills `reached`, the R of sweep.h, with empty masks from `leaves` to the next multiple of 8.
HWY_INLINE void Reach(std::span<const SweepStep> steps, size_t leaves, const RowMask* masks,
                      RowMask* reached) {
  for (size_t i = 0; i < 8; ++i) RowBits::None().Store(reached + leaves + i);
  for (const SweepStep& step : steps) {
    const RowBits lo = RowBits::Load(reached, step.lo), hi = RowBits::Load(reached, step.hi);
    const RowBits mid = hi | (lo & RowBits::Load(masks, step.test));
    const RowBits left = mid | (lo & RowBits::Load(masks, step.left_test));
    const RowBits right = hi | (mid & RowBits::Load(masks, step.right_test));
    const size_t mid_slot = step.mid, left_slot = step.left_mid, right_slot = step.right_mid;
    mid.Store(reached, mid_slot);
    left.Store(reached, left_slot);
    right.Store(reached, right_slot);
  }
}

// Bit b of a number flips at each multiple of 2^b, so it is the XOR of R at those multiples.
// First each R[i] joins the highest bit that it flips, and then the lower bits take that in.
HWY_INLINE void Number(const RowMask* reached, size_t leaves, RowMask* bits) {
  RowBits bit0 = RowBits::None(), bit1 = bit0, bit2 = bit0;
  for (size_t first = 0; first < leaves; first += 8) {
    const auto at = [&](size_t i) HWY_ATTR { return RowBits::Load(reached + first + i); };
    bit0 = bit0 ^ (at(1) ^ at(3)) ^ (at(5) ^ at(7));
    bit1 = bit1 ^ at(2) ^ at(6);
    bit2 = bit2 ^ at(4);
    if (first == 0) continue;
    RowMask* highest = bits + std::countr_zero(first);
    (RowBits::Load(highest) ^ at(0)).Store(highest);
  }
  RowBits higher = RowBits::None();
  for (size_t bit = leaves > 256 ? 15 : 7; bit > 2; --bit) {
    higher = higher ^ RowBits::Load(bits + bit);
    higher.Store(bits + bit);
  }
  (higher = higher ^ bit2).Store(bits + 2);
  (higher = higher ^ bit1).Store(bits + 1);
  (higher ^ bit0).Store(bits);
}

// Sends the rows in `reach` down from split `node` of a complete tree, which has kLevels left.
template <size_t kLevels>
HWY_INLINE void Route(ByteVec reach, size_t node, const uint32_t* tests, const uint8_t* masks,
                      ByteVec* bits) {
  const ByteVec right = hn::And(reach, hn::Load(Bytes(), masks + size_t{8} * tests[node]));
  bits[kLevels - 1] = hn::Or(bits[kLevels - 1], right);
  if constexpr (kLevels > 1) {
    Route<kLevels - 1>(hn::Xor(reach, right), 2 * node + 1, tests, masks, bits);
    Route<kLevels - 1>(right, 2 * node + 2, tests, masks, bits);
  }
}

template <size_t kLevels>
void NumberComplete(const uint32_t* tests, const RowMask* masks, RowMask* bits) {
#pragma GCC unroll 1
  for (size_t offset = 0; offset < sizeof(RowMask); offset += kVecBytes) {
    ByteVec part[kLevels];
    for (ByteVec& bit : part) bit = hn::Zero(Bytes());
    Route<kLevels>(hn::Set(Bytes(), 0xFF), 0, tests, masks->bytes.data() + offset, part);
    for (size_t i = 0; i < kLevels; ++i) hn::Store(part[i], Bytes(), &bits[i].bytes[offset]);
  }
}

// Writes the bits of the leaf numbers. `bits` starts empty.
template <class Real>
HWY_INLINE void SweepTreeAt(const SweepPlan<Real>& plan, size_t index, const RowMask* masks,
                            RowMask* reached, RowMask* bits) {
  static constexpr std::array kByLevels = {NumberComplete<2>,
                                           NumberComplete<3>,
                                           NumberComplete<4>,
                                           NumberComplete<5>,
                                           NumberComplete<6>,
                                           NumberComplete<7>,
                                           NumberComplete<kMaxCompleteLevels>};
  const SweepTree& tree = plan.trees[index];
  const std::span<const uint32_t> tests = plan.tests[index];
  switch (tree.form) {
    case TreeForm::kSymmetric:
      for (size_t i = 0; i < tests.size(); ++i) {
        RowBits::Load(masks, tests[i]).Store(bits + tests.size() - 1 - i);
      }
      break;
    case TreeForm::kComplete:  // A tree of one level is symmetric.
      kByLevels[std::countr_zero(tree.leaves) - 2](tests.data(), masks, bits);
      break;
    case TreeForm::kLopsided:
      Reach(plan.steps[index], tree.leaves, masks, reached);
      Number(reached, tree.leaves, bits);
      break;
  }
}

template <class Real>
void SweepBlock(const SweepPlan<Real>& plan, const LeafTable& leaves, const Matrix& input,
                const Totals& totals, simd::Scratch& scratch, RowMask* reached) {
  const RowMask* masks = Bin(plan, input, scratch);
  RowBits::All().Store(reached);
  // The next block arrives while the trees compute, if it is read whole and fits beside the masks.
  const std::span<const std::byte> next_rows = input.NextRows();
  const bool fetches = next_rows.size() <= 256 << 10 && 2 * plan.columns.size() > input.columns;
  simd::Prefetcher next(next_rows.first(fetches ? next_rows.size() : 0), plan.trees.size());
  for (size_t index = 0; index < plan.trees.size(); ++index) {
    next.FetchShare();
    RowMask bits[16];
    for (size_t bit = 0; bit < 8; ++bit) RowBits::None().Store(bits + bit);
    if (plan.trees[index].leaves > 256) std::fill_n(bits + 8, 8, RowMask{});
    SweepTreeAt(plan, index, masks, reached, bits);
    LookUp(plan, index, leaves, bits, input.rows, totals);
  }
}

uint32_t BinaryLevelsInRegisters() { return kVecBytes == 64 ? 8 : 5; }

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::trees {

HWY_EXPORT(BinaryLevelsInRegisters);

uint32_t CutSearch::MaxBinaryLevels() { return HWY_DYNAMIC_DISPATCH(BinaryLevelsInRegisters)(); }

template <class Real>
void Sweep(const SweepPlan<Real>& plan, const LeafTable& leaves, const Matrix& input,
           const Totals& totals) {
  thread_local simd::Scratch masks, reached;
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(SweepBlock<Real>)
  (plan, leaves, input, totals, masks, reached.Reserve<RowMask>(kSpareSlot + 1));
}

template void Sweep(const SweepPlan<float>&, const LeafTable&, const Matrix&, const Totals&);
template void Sweep(const SweepPlan<double>&, const LeafTable&, const Matrix&, const Totals&);

}  // namespace ortboost::trees
#endif
