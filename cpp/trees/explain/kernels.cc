#include "trees/explain/kernels.h"

#include "simd/config.h"
#include "simd/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/explain/kernels.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "trees/explain/by_points-inl.h"
#include "trees/explain/by_rows-inl.h"
#include "trees/explain/route-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

struct WorkingMemory {
  simd::Scratch narrow_tile, wide_tile, row_keys, masks, slots, totals, floats, path;
};

WorkingMemory& MemoryOfThread() {
  thread_local WorkingMemory memory;
  return memory;
}

ByRows MakeByRows(size_t depth, size_t points, size_t rows) {
  WorkingMemory& memory = MemoryOfThread();
  return {memory.floats.Reserve<float>(ByRows::CountFloats(depth, points)),
          memory.path.Reserve<ByRows::Step>(depth), rows};
}

// Adds an output's SHAP values to the totals, each of which has a number for each of the kernel's
// rows.
template <class Kernel, class NarrowKeys, class WideKeys>
void AddOutput(const OutputPlan& plan, const Kernel& kernel, NarrowKeys narrow, WideKeys wide,
               double* totals) {
  constexpr size_t kRows = Kernel::kRows;
  WorkingMemory& memory = MemoryOfThread();
  RowMask* const masks = memory.masks.Reserve<RowMask>(2 * plan.most_tests);
  float* const slots = memory.slots.Reserve<float>(plan.most_slots * kRows);
  for (const Bundle& bundle : plan.bundles) {
    std::fill_n(slots, bundle.slots * kRows, 0.0F);
    const auto credit = [&](const auto& tree) HWY_ATTR {
      if (bundle.has_wide_keys) {
        Route(tree.tests, bundle.cut_lists, wide, masks);
      } else {
        Route(tree.tests, bundle.cut_lists, narrow, masks);
      }
      kernel.Credit(tree, masks, slots);
    };
    for (const SoftTree& tree : bundle.soft_trees) credit(tree);
    for (const TableTree& tree : bundle.table_trees) credit(tree);
    for (const auto [slot, total, weight] : bundle.payouts) {
      for (size_t row = 0; row < kRows; ++row) {
        totals[total * kRows + row] += weight * double{slots[slot * kRows + row]};
      }
    }
  }
}

void CreditOneTree(const SoftTree& tree, const RowMask* masks, float* slots) {
  MakeByRows(tree.depth, tree.quadrature->count, kBlockRows).Credit(tree, masks, slots);
}

template <class Real>
BlockKeys<Key<Real>> MakeTile(const Matrix& features, std::span<const Column<Real>> columns,
                              simd::Scratch& scratch) {
  const size_t group_stride = kGroupRows * columns.size();
  auto* const tile = scratch.Reserve<Key<Real>>(TileSize(kBlockRows, columns.size()));
  std::fill(tile + TileSize(features.rows, columns.size()),
            tile + TileSize(kBlockRows, columns.size()), 0);
  FillTile(features, columns, tile, group_stride);
  return {tile, group_stride};
}

template <class Real>
RowKeys MakeRowKeys(const Matrix& features, size_t row, std::span<const Column<Real>> columns,
                    int64_t* keys) {
  for (size_t i = 0; i < columns.size(); ++i) {
    const double value = features.At(row, columns[i].feature, std::is_same_v<Real, float>);
    keys[i] = KeyOf(Real(value), columns[i].nan_key);
  }
  return {keys};
}

// Writes one output of `rows` rows. The totals of neighbouring columns are `stride` apart.
template <class Real>
void WriteRows(const double* totals, size_t stride, std::span<const uint32_t> credited,
               double expected_value, size_t rows, const ShapValues& values) {
  for (size_t row = 0; row < rows; ++row) {
    auto* const out = static_cast<Real*>(values.From(row, 0).data);
    if (credited.size() < values.columns) std::fill_n(out, values.columns, Real{0});
    for (size_t i = 0; i < credited.size(); ++i) out[credited[i]] = Real(totals[i * stride + row]);
    out[values.columns] = Real(expected_value);
  }
}

// `add_output(plan, totals)` runs a kernel that takes `stride` rows, of which `rows` are wanted.
template <class AddOutputTo>
void WriteOutputs(std::span<const OutputPlan> plans, std::span<const uint32_t> credited,
                  size_t stride, size_t rows, const ShapValues& values, AddOutputTo add_output) {
  const size_t size = credited.size() * stride;
  double* const totals = MemoryOfThread().totals.Reserve<double>(size);
  const auto write = values.type == DType::kFloat64 ? WriteRows<double> : WriteRows<float>;
  for (size_t output = 0; output < plans.size(); ++output) {
    const OutputPlan& plan = plans[output];
    if (plan.mirrors_previous) {
      for (size_t i = 0; i < size; ++i) totals[i] = 0 - totals[i];  // Negating would give -0.
    } else {
      std::fill_n(totals, size, 0.0);
      add_output(plan, totals);
    }
    write(totals, stride, credited, plan.expected_value, rows, values.From(0, output));
  }
}

bool SuitsByRows(std::span<const OutputPlan> plans, size_t rows) {
  // The least work that ByRows can do takes as long as 4 to 12 single rows.
  constexpr size_t kFewRows = 6;
  // The memory of ByRows grows faster than a tree that is one long chain.
  constexpr size_t kMostFloats = size_t{1} << 24;
  return rows > kFewRows && std::ranges::all_of(plans, [](const OutputPlan& plan) HWY_ATTR {
           return ByRows::CountFloats(plan.most_depth, plan.most_points) <= kMostFloats;
         });
}

void Explain(std::span<const OutputPlan> plans, const PlanColumns& columns, const Matrix& features,
             const ShapValues& values) {
  WorkingMemory& memory = MemoryOfThread();
  if (SuitsByRows(plans, features.rows)) {
    const auto narrow = MakeTile<float>(features, columns.narrow_keys, memory.narrow_tile);
    const auto wide = MakeTile<double>(features, columns.wide_keys, memory.wide_tile);
    const auto add_output = [&](const OutputPlan& plan, double* totals) HWY_ATTR {
      const ByRows kernel = MakeByRows(plan.most_depth, plan.most_points, features.rows);
      AddOutput(plan, kernel, narrow, wide, totals);
    };
    return WriteOutputs(plans, columns.credited, kBlockRows, features.rows, values, add_output);
  }
  const size_t narrow_count = columns.narrow_keys.size();
  auto* const keys = memory.row_keys.Reserve<int64_t>(narrow_count + columns.wide_keys.size());
  for (size_t row = 0; row < features.rows; ++row) {
    const RowKeys narrow = MakeRowKeys<float>(features, row, columns.narrow_keys, keys);
    const RowKeys wide = MakeRowKeys<double>(features, row, columns.wide_keys, keys + narrow_count);
    const auto add_output = [&](const OutputPlan& plan, double* totals) HWY_ATTR {
      const ByPoints kernel(memory.floats.Reserve<float>(ByPoints::CountFloats(plan.most_tests)));
      AddOutput(plan, kernel, narrow, wide, totals);
    };
    WriteOutputs(plans, columns.credited, 1, 1, values.From(row, 0), add_output);
  }
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::trees {

HWY_EXPORT(Explain);
HWY_EXPORT(CreditOneTree);

void ExplainBlock(std::span<const OutputPlan> plans, const PlanColumns& columns,
                  const Matrix& features, const ShapValues& values) {
  HWY_DYNAMIC_DISPATCH(Explain)(plans, columns, features, values);
}

void CreditBlock(const SoftTree& tree, const RowMask* masks, float* slots) {
  HWY_DYNAMIC_DISPATCH(CreditOneTree)(tree, masks, slots);
}

}  // namespace ortboost::trees
#endif
