// Writing the output is most of the work, so the updates are grouped by the tile that they fall in.
// Each tile is built in float32 in the cache and written once. Its updates keep their order, so the
// result does not depend on the number of threads.
#include "scatter/kernel.h"

#include "simd/config.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/error.h"
#include "simd/convert.h"
#include "simd/scratch.h"
#include "simd/streaming.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scatter/kernel.cc"
#include <hwy/foreach_target.h>

#include "scatter/tile.h"
#include "simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::scatter::HWY_NAMESPACE {
namespace {
using namespace simd::HWY_NAMESPACE;

template <Reduction kReduction>
HWY_INLINE Floats CombineLanes(Floats held, Floats update) {
  if constexpr (kReduction == Reduction::kAdd) return hn::Add(held, update);
  if constexpr (kReduction == Reduction::kMul) return hn::Mul(held, update);
  if constexpr (kReduction == Reduction::kNone) return update;
  const auto wins = kReduction == Reduction::kMin ? hn::Lt(held, update) : hn::Gt(held, update);
  return hn::IfThenElse(hn::Or(wins, hn::IsNaN(held)), held, update);
}

// Combines a tile's updates into its `values`. `widened` has room for one update in float32.
template <Reduction kReduction>
void ApplyAs(const Tile& tile, const TensorView& updates, size_t row_size, float* values,
             float* widened) {
  for (const Entry& entry : tile.entries) {
    float* row = values + (entry.row - tile.top) * tile.width;
    const size_t at = entry.update * row_size + tile.left;
    const float* update = widened;
    if (updates.type == DType::kFloat32) {
      update = static_cast<const float*>(updates.data) + at;
    } else {
      simd::Widen(updates.type, static_cast<const uint16_t*>(updates.data) + at, tile.width,
                  widened);
    }
    size_t i = 0;
    for (; i + kLanes <= tile.width; i += kLanes) {
      hn::StoreU(CombineLanes<kReduction>(LoadFloats(row + i), LoadFloats(update + i)), kFloats,
                 row + i);
    }
    for (; i < tile.width; ++i) row[i] = Combine<kReduction>(row[i], update[i]);
  }
}

void ApplyUpdates(Reduction reduction, const Tile& tile, const TensorView& updates, size_t row_size,
                  float* values, float* widened) {
  constexpr std::array kByReduction = {ApplyAs<Reduction::kAdd>, ApplyAs<Reduction::kMul>,
                                       ApplyAs<Reduction::kMin>, ApplyAs<Reduction::kMax>,
                                       ApplyAs<Reduction::kNone>};
  kByReduction[static_cast<size_t>(reduction)](tile, updates, row_size, values, widened);
}

}  // namespace
}  // namespace ortboost::scatter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::scatter {
namespace {

HWY_EXPORT(ApplyUpdates);

constexpr size_t kTilesPerTask = 4;

// The updates, sorted by band: a run of 2^shift rows.
class Bands {
 public:
  Bands(const Options& options, const Plan& plan, const int64_t* indices, int shift)
      : entries_(std::make_unique_for_overwrite<Entry[]>(plan.update_count)),
        starts_((plan.row_size == 0 ? 0 : plan.row_count >> shift) + 3) {
    const auto for_each = [&](auto visit) {
      for (size_t update = 0; update < plan.update_count; ++update) {
        const int64_t* tuple = indices + update * plan.depth;
        if (*tuple == options.masked_value) continue;
        const size_t row = RowOf(plan, tuple);
        if (plan.row_size != 0) visit(Entry{row, update});
      }
    };
    // A counting sort. Placing the entries moves each band's start down into its own position.
    for_each([&](Entry entry) { ++starts_[(entry.row >> shift) + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for_each([&](Entry entry) { entries_[starts_[(entry.row >> shift) + 1]++] = entry; });
  }

  std::span<const Entry> operator[](size_t band) const {
    return {entries_.get() + starts_[band], entries_.get() + starts_[band + 1]};
  }

 private:
  static size_t RowOf(const Plan& plan, const int64_t* tuple) {
    size_t row = 0;
    for (size_t axis = 0; axis < plan.depth; ++axis) {
      const int64_t size = plan.shape[axis], position = ResolveIndex(tuple[axis], size);
      Require(position >= 0, "the index ", tuple[axis], " is out of range for axis ", axis,
              ", whose size is ", size);
      row = row * size + position;
    }
    return row;
  }

  std::unique_ptr<Entry[]> entries_;
  std::vector<size_t> starts_;
};

}  // namespace

void Scatter(const Options& options, const Plan& plan, const int64_t* indices,
             const TensorView& updates, void* out, const Executor& executor) {
  // A tile is several whole rows or part of one, so it is contiguous in the output.
  const size_t width = std::clamp<size_t>(plan.row_size, 1, kMaxTileWidth);
  const size_t height = plan.row_size > width ? 1 : std::bit_floor(kMaxTileSize / width);
  const Bands bands(options, plan, indices, std::countr_zero(height));

  const size_t across = hwy::DivCeil(plan.row_size, width), size = SizeOf(updates.type);
  const size_t tile_count = hwy::DivCeil(plan.row_count, height) * across;
  const bool stream = simd::ShouldStream(plan.row_count * plan.row_size * size);
  ParallelBlocks(executor, tile_count, kTilesPerTask, [&](size_t begin, size_t end) {
    // A tile and an update take 96 kB, which is too much for a small thread's stack.
    thread_local simd::Scratch scratch;
    float* const buffer = scratch.Reserve<float>(kMaxTileSize + kMaxTileWidth);
    float* const widened = buffer + kMaxTileSize;
    for (size_t i = begin; i < end; ++i) {
      const size_t band = i / across, left = i % across * width;
      const Tile tile{bands[band], band * height, left, std::min(width, plan.row_size - left)};
      const size_t count = std::min(height, plan.row_count - tile.top) * tile.width;
      void* target = static_cast<std::byte*>(out) + (tile.top * plan.row_size + left) * size;
      const bool in_place = updates.type == DType::kFloat32 && !stream;
      float* values = in_place ? static_cast<float*>(target) : buffer;
      std::fill_n(values, count, 0.0f);
      HWY_DYNAMIC_DISPATCH(ApplyUpdates)(options.reduction, tile, updates, plan.row_size, values,
                                         widened);
      if (!in_place) simd::Narrow(values, count, updates.type, target, stream);
    }
    if (stream) simd::FinishStreaming();
  });
}

}  // namespace ortboost::scatter
#endif
