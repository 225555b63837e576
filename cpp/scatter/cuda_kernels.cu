// The updates are sorted by the row that they go to, keeping their order. Then one thread builds
// each 16 bytes of the output in float32 and writes them once. There is no atomic operation, so
// the result has the CPU's bits.
//
// The sort is a merge sort: SortRuns makes short sorted runs, and MergeRuns joins eight at a time.
#include "scatter/cuda_kernels.h"

#include <algorithm>
#include <bit>

#include "cuda/divisor.h"
#include "cuda/elements.h"
#include "scatter/tile.h"

namespace ortboost::scatter {
namespace {

constexpr size_t kMaxDepth = 32;
constexpr unsigned kRunLength = 256;
constexpr unsigned kRunsPerMerge = 8;

// One step of a binary search that counts how many of `count` sorted entries go to a row below
// `row`. It starts from a `found` of 0, and `step` halves from a power of two down to 1.
ORTBOOST_DEVICE void SearchStep(const Entry* entries, size_t count, size_t row, size_t step,
                                size_t& found) {
  // The load is made even beyond the end, since a branch would stop searches from overlapping.
  const size_t probed = entries[std::min(found + step, count) - 1].row;
  found += found + step <= count && probed < row ? step : 0;
}

// The lowest row whose updates come after one that goes to `row`. Those of the same row keep their
// order, so they come before it only if they were given earlier.
ORTBOOST_DEVICE size_t FirstRowAfter(size_t row, bool others_are_earlier) {
  return others_are_earlier ? row + 1 : row;
}

// A block sorts one run: each thread counts the updates that come before its own.
struct SortRuns {
  const int64_t* indices;
  Entry* sorted;
  size_t update_count, row_count, depth;
  bool is_masked;
  int64_t masked_value;
  int64_t sizes[kMaxDepth];

  // An update to skip gets the row beyond the last.
  ORTBOOST_DEVICE size_t RowOf(const int64_t* tuple) const {
    if (is_masked && *tuple == masked_value) return row_count;
    size_t row = 0;
    ORTBOOST_DEVICE_ROLLED
    for (size_t axis = 0; axis < depth; ++axis) {
      const int64_t position = ResolveIndex(tuple[axis], sizes[axis]);
      if (position < 0) return row_count;
      row = row * sizes[axis] + position;
    }
    return row;
  }

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    auto* rows = reinterpret_cast<size_t*>(block.shared);
    const size_t first = block.index * kRunLength;
    const auto count = static_cast<unsigned>(std::min<size_t>(+kRunLength, update_count - first));
    block.Phase([&](unsigned thread) {
      if (thread < count) rows[thread] = RowOf(indices + (first + thread) * depth);
    });
    block.EachThread([&](unsigned thread) {
      if (thread >= count) return;
      const size_t row = rows[thread];
      unsigned rank = 0;
      for (unsigned other = 0; other < count; ++other) {
        rank += rows[other] < FirstRowAfter(row, other < thread) ? 1 : 0;
      }
      sorted[first + rank] = {row, first + thread};
    });
  }
};

// An entry's place in the merged run is the number of entries before it in each of the parts. The
// searches in the parts go in lockstep, so that their loads overlap.
struct MergeRuns {
  const Entry* from;
  Entry* to;
  size_t count;
  unsigned length_log2;  // Of the runs that it reads.

  ORTBOOST_DEVICE void operator()(size_t i) const {
    const Entry entry = from[i];
    const size_t length = size_t{1} << length_log2;
    const auto own = static_cast<unsigned>((i >> length_log2) % kRunsPerMerge);
    const size_t first = i & ~(length * kRunsPerMerge - 1);
    size_t found[kRunsPerMerge] = {};
    ORTBOOST_DEVICE_ROLLED
    for (size_t step = length; step != 0; step /= 2) {
      ORTBOOST_DEVICE_UNROLL
      for (unsigned run = 0; run < kRunsPerMerge; ++run) {
        // A run beyond the end is empty. It is not the first, so an entry lies before it.
        const size_t start = std::min(first + run * length, count);
        SearchStep(from + start, std::min(length, count - start),
                   FirstRowAfter(entry.row, run < own), step, found[run]);
      }
    }
    size_t place = first + (i & (length - 1));
    ORTBOOST_DEVICE_UNROLL
    for (unsigned run = 0; run < kRunsPerMerge; ++run) place += run == own ? 0 : found[run];
    to[place] = entry;
  }
};

// Finds where each row's entries start.
struct FindStarts {
  const Entry* entries;
  size_t count, first_step;
  size_t* starts;

  ORTBOOST_DEVICE void operator()(size_t row) const {
    size_t found = 0;
    ORTBOOST_DEVICE_ROLLED
    for (size_t step = first_step; step != 0; step /= 2)
      SearchStep(entries, count, row, step, found);
    starts[row] = found;
  }
};

template <class T, unsigned kCount>
struct WriteRows {
  using Pack = cuda::Pack<T, kCount>;

  const Entry* entries;
  const size_t* starts;
  const Pack* updates;
  Pack* out;
  cuda::Divisor row_size;  // In packs.
  Reduction reduction;

  ORTBOOST_DEVICE void operator()(size_t i) const {
    using enum Reduction;
    const auto [row, column] = row_size.Divide(i);
    const size_t first = starts[row], end = starts[row + 1];
    if (first == end) return cuda::Store(Pack{}, out + i);
    float held[kCount] = {};
    if (reduction == kAdd) Gather<kAdd>(first, end, column, held);
    if (reduction == kMul) Gather<kMul>(first, end, column, held);
    if (reduction == kMin) Gather<kMin>(first, end, column, held);
    if (reduction == kMax) Gather<kMax>(first, end, column, held);
    if (reduction == kNone) Gather<kNone>(end - 1, end, column, held);
    cuda::Store(cuda::NarrowPack<T, kCount>(held), out + i);
  }

 private:
  // A row's updates must be combined in order, but their loads need not wait for each other.
  static constexpr unsigned kBatch = 4;

  template <Reduction kReduction>
  ORTBOOST_DEVICE void Gather(size_t first, size_t end, size_t column,
                              float (&held)[kCount]) const {
    ORTBOOST_DEVICE_ROLLED
    for (; first < end; first += kBatch) {
      const unsigned size = std::min<size_t>(end - first, +kBatch);
      size_t numbers[kBatch];
      ORTBOOST_DEVICE_UNROLL
      for (unsigned k = 0; k < kBatch; ++k)
        numbers[k] = entries[first + std::min(k, size - 1)].update;
      Pack batch[kBatch];
      ORTBOOST_DEVICE_UNROLL
      for (unsigned k = 0; k < kBatch; ++k) {
        batch[k] = cuda::Load(updates + numbers[k] * row_size.value() + column);
      }
      ORTBOOST_DEVICE_UNROLL
      for (unsigned k = 0; k < kBatch; ++k) {
        if (k >= size) break;
        ORTBOOST_DEVICE_UNROLL
        for (unsigned i = 0; i < kCount; ++i) {
          held[i] = Combine<kReduction>(held[i], cuda::Widen(batch[k][i]));
        }
      }
    }
  }
};

template <class T, unsigned kCount>
void LaunchWrite(Reduction reduction, const Plan& plan, const Entry* entries, const size_t* starts,
                 const void* updates, void* out, void* stream) {
  using Pack = cuda::Pack<T, kCount>;
  const size_t row_size = plan.row_size / kCount;
  cuda::LaunchEach(
      plan.row_count * row_size, stream,
      WriteRows<T, kCount>{entries, starts, static_cast<const Pack*>(updates),
                           static_cast<Pack*>(out), cuda::Divisor(row_size), reduction});
}

class ScatterKernel final : public CudaKernel {
 public:
  explicit ScatterKernel(const Options& options) : options_(options) {}

  void Run(const RunContext& context, const CudaQueue& queue) const override {
    const TensorView indices = context.Input(1), updates = context.Input(2);
    const Plan plan = MakePlan(options_, context.Input(0), indices.shape, updates.shape);
    Require(plan.depth <= kMaxDepth, "on a GPU, the last dimension of 'indices' may be at most ",
            kMaxDepth, ", not ", plan.depth);
    void* out = context.AllocateOutput(0, plan.shape);
    if (plan.shape.ElementCount() == 0) return;

    const size_t count = plan.update_count;
    auto* buffers = static_cast<Entry*>(
        queue.Scratch(2 * count * sizeof(Entry) + (plan.row_count + 1) * sizeof(size_t)));
    auto* starts = reinterpret_cast<size_t*>(buffers + 2 * count);
    void* stream = queue.stream();
    const Entry* entries = Sort(plan, indices, buffers, buffers + count, stream);
    cuda::LaunchEach(plan.row_count + 1, stream,
                     FindStarts{entries, count, std::bit_floor(count), starts});
    cuda::WithFloatType(updates.type, [&]<class T>(T) {
      const auto launch = cuda::AllowFullPacks(updates.data, out, plan.row_size * sizeof(T))
                              ? LaunchWrite<T, cuda::kFullPack<T>>
                              : LaunchWrite<T, 1>;
      launch(options_.reduction, plan, entries, starts, updates.data, out, stream);
    });
  }

 private:
  // Returns the one of the two buffers that holds the result.
  const Entry* Sort(const Plan& plan, const TensorView& indices, Entry* entries, Entry* spare,
                    void* stream) const {
    const size_t count = plan.update_count;
    SortRuns sort{static_cast<const int64_t*>(indices.data),
                  entries,
                  count,
                  plan.row_count,
                  plan.depth,
                  options_.masked_value.has_value(),
                  options_.masked_value.value_or(0),
                  {}};
    std::copy_n(plan.shape.begin(), plan.depth, sort.sizes);
    cuda::Launch({cuda::DivideUp(count, kRunLength), kRunLength, kRunLength * sizeof(size_t)},
                 stream, sort);
    for (size_t length = kRunLength; length < count; length *= kRunsPerMerge) {
      const MergeRuns merge{entries, spare, count, static_cast<unsigned>(std::countr_zero(length))};
      // Small blocks spread a few thousand entries over the whole card.
      cuda::LaunchEach(count, stream, merge, 64);
      std::swap(entries, spare);
    }
    return entries;
  }

  Options options_;
};

}  // namespace

std::unique_ptr<CudaKernel> MakeCudaKernel(const Options& options) {
  return std::make_unique<ScatterKernel>(options);
}

}  // namespace ortboost::scatter
