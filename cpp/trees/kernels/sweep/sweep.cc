#include "trees/kernels/sweep/sweep.h"

#include "simd/config.h"
#include "simd/prefetcher.h"
#include "simd/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/kernels/sweep/sweep.cc"
#include <hwy/foreach_target.h>

#include "trees/kernels/sweep/look_up-inl.h"
#include "trees/kernels/sweep/number-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

static_assert(kSweepRows == kAdjacentRows);

// What a thread needs for steps 2 and 3. It is too large for a small stack.
struct alignas(64) SweepMemory {
  static constexpr size_t kTrees = 16;  // In a share.

  // The leaf numbers of each tree: its low bytes if its weights fit in registers, or else in full.
  uint8_t packed[kTrees][kSweepRows];
  LeafNumber numbers[kTrees][kSweepRows];
  uint8_t high_bytes[kSweepRows];
  uint8_t beyond[(kSpareLeaf + 1) * MaskBytes(kSweepRows)];
};

// Steps 2 and 3. `next_rows` are fetched into the cache on the way.
void SweepTrees(const SweptTrees& swept, const uint8_t* masks, size_t rows,
                std::span<const std::byte> next_rows, const Totals& totals, TreeQueue& queue) {
  thread_local simd::Scratch scratch;
  SweepMemory& memory = *scratch.Reserve<SweepMemory>(1);
  std::fill_n(memory.beyond, MaskBytes(rows), 0xFF);
  decltype(&NumberLeaves<8>) number_leaves = nullptr;
  WithMaskBytes(rows, [&](auto bytes) { number_leaves = NumberLeaves<bytes>; });
  const auto fits_registers = [&, most = MostLeavesInRegisters(swept.leaves.table())](size_t tree) {
    return swept.trees[tree].leaves <= most;
  };
  simd::Prefetcher prefetcher(next_rows, swept.trees.size());

  const auto find = [&](TreeRange share) HWY_ATTR {
    for (size_t tree = share.first; tree < share.last; ++tree) {
      prefetcher.FetchShare();
      uint8_t* low = memory.packed[tree - share.first];
      number_leaves(swept, tree, rows, masks, memory.beyond, low, memory.high_bytes);
      if (fits_registers(tree)) continue;
      Unpack(low, swept.trees[tree].leaves > 256 ? memory.high_bytes : nullptr, rows,
             memory.numbers[tree - share.first]);
    }
  };
  const auto add = [&](TreeRange share) HWY_ATTR {
    for (size_t tree = share.first; tree < share.last;) {
      const size_t first = tree++;
      if (fits_registers(first)) {
        AddInRegisters(swept, first, memory.packed[first - share.first], rows, totals);
        continue;
      }
      while (tree < share.last && !fits_registers(tree)) ++tree;
      swept.leaves.AddByTree({first, tree}, memory.numbers[first - share.first], rows, totals);
    }
  };
  queue.Work(SweepMemory::kTrees, find, add);
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::trees {
namespace {

HWY_EXPORT(SweepTrees);

// The next block, if most of it will be read and it fits in the cache beside the masks.
std::span<const std::byte> WorthFetching(const Matrix& input, size_t columns_read) {
  const std::span<const std::byte> next_rows = input.NextRows();
  const bool pays = next_rows.size() <= 256 << 10 && 2 * columns_read > input.columns;
  return next_rows.first(pays ? next_rows.size() : 0);
}

}  // namespace

template <class Real>
void Sweep(const SweepPlan<Real>& plan, const Matrix& input, const Totals& totals,
           const Team& team) {
  team.Share({0, plan.swept.trees.size()}, [&](TreeQueue& queue) {
    thread_local simd::Scratch scratch;
    uint8_t* masks =
        scratch.Reserve<uint8_t>((plan.bins.mask_count() + kSpareMasks) * MaskBytes(input.rows));
    Bin(plan.bins, input, masks);
    HWY_DYNAMIC_DISPATCH(SweepTrees)(plan.swept, masks, input.rows,
                                     WorthFetching(input, plan.bins.columns.size()), totals, queue);
  });
}

template void Sweep(const SweepPlan<float>&, const Matrix&, const Totals&, const Team&);
template void Sweep(const SweepPlan<double>&, const Matrix&, const Totals&, const Team&);

}  // namespace ortboost::trees
#endif
