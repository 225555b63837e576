// The updates are sorted by the row that they go to, keeping their order. Then one thread builds
// each 16 bytes of the output in float32 and writes them once. There is no atomic operation, so
// the result has the CPU's bits.
#include "scatter/cuda_kernels.h"

#include <algorithm>

#include "cuda/divisor.h"
#include "cuda/elements.h"
#include "scatter/tile.h"

namespace ortboost::scatter {
namespace {

constexpr size_t kMaxDepth = 32;
constexpr unsigned kRunLength = 256;
constexpr size_t kRunsPerMerge = 8;

// Of `count` sorted entries, how many go to a row below `row`.
ORTBOOST_DEVICE size_t CountBelow(const Entry* entries, size_t count, size_t row) {
  size_t low = 0;
  while (low < count) {
    const size_t middle = (low + count) / 2;
    if (entries[middle].row < row) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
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
    block.Phase([&](unsigned thread) {
      if (thread >= count) return;
      const size_t row = rows[thread];
      unsigned rank = 0;
      for (unsigned other = 0; other < count; ++other) rank += rows[other] < row + (other < thread);
      sorted[first + rank] = {row, first + thread};
    });
  }
};

// An entry's place in the merged run is the number of entries before it in each of the parts.
struct MergeRuns {
  const Entry* from;
  Entry* to;
  size_t count;
  cuda::Divisor run_length;

  ORTBOOST_DEVICE void operator()(size_t i) const {
    const Entry entry = from[i];
    const size_t length = run_length.value();
    const auto [own, rank] = run_length.Divide(i);
    const size_t first = own / kRunsPerMerge * kRunsPerMerge;
    size_t place = first * length + rank;
    for (size_t run = first; run < first + kRunsPerMerge && run * length < count; ++run) {
      if (run == own) continue;
      place += CountBelow(from + run * length, std::min(length, count - run * length),
                          entry.row + (run < own));
    }
    to[place] = entry;
  }
};

struct FindStarts {
  const Entry* entries;
  size_t count;
  size_t* starts;

  ORTBOOST_DEVICE void operator()(size_t row) const {
    starts[row] = CountBelow(entries, count, row);
  }
};

template <class T, unsigned kLanes>
struct WriteRows {
  using Unit = cuda::Pack<T, kLanes>;
  // A row's updates must be combined in order, but their loads can overlap.
  static constexpr unsigned kLoads = 4;

  const Entry* entries;
  const size_t* starts;
  const Unit* updates;
  Unit* out;
  cuda::Divisor row_size;  // In units.
  Reduction reduction;

  template <Reduction kReduction>
  static ORTBOOST_DEVICE void Apply(const Unit& update, float (&held)[kLanes]) {
    ORTBOOST_DEVICE_UNROLL
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      held[lane] = Combine<kReduction>(held[lane], cuda::Widen(update.lanes[lane]));
    }
  }

  ORTBOOST_DEVICE void operator()(size_t i) const {
    const auto [row, column] = row_size.Divide(i);
    const Unit* source = updates + column;
    const auto load = [&](size_t entry) {
      return source[entries[entry].update * row_size.value()];
    };
    float held[kLanes] = {};
    size_t entry = starts[row];
    const size_t end = starts[row + 1];
    ORTBOOST_DEVICE_ROLLED
    for (; reduction == Reduction::kAdd && entry + kLoads <= end; entry += kLoads) {
      const Unit loaded[kLoads] = {load(entry), load(entry + 1), load(entry + 2), load(entry + 3)};
      ORTBOOST_DEVICE_UNROLL
      for (const Unit& update : loaded) Apply<Reduction::kAdd>(update, held);
    }
    ORTBOOST_DEVICE_ROLLED
    for (; entry < end; ++entry) {
      const Unit update = load(entry);
      if (reduction == Reduction::kAdd) Apply<Reduction::kAdd>(update, held);
      if (reduction == Reduction::kMul) Apply<Reduction::kMul>(update, held);
      if (reduction == Reduction::kMin) Apply<Reduction::kMin>(update, held);
      if (reduction == Reduction::kMax) Apply<Reduction::kMax>(update, held);
      if (reduction == Reduction::kNone) Apply<Reduction::kNone>(update, held);
    }
    Unit result;
    ORTBOOST_DEVICE_UNROLL
    for (unsigned lane = 0; lane < kLanes; ++lane) result.lanes[lane] = cuda::Narrow<T>(held[lane]);
    out[i] = result;
  }
};

template <class T, unsigned kLanes>
void LaunchWrite(Reduction reduction, const Plan& plan, const Entry* entries, const size_t* starts,
                 const void* updates, void* out, void* stream) {
  using Unit = cuda::Pack<T, kLanes>;
  const size_t row_size = plan.row_size / kLanes;
  cuda::LaunchEach(
      plan.row_count * row_size, stream,
      WriteRows<T, kLanes>{entries, starts, static_cast<const Unit*>(updates),
                           static_cast<Unit*>(out), cuda::Divisor(row_size), reduction});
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
    cuda::LaunchEach(plan.row_count + 1, stream, FindStarts{entries, count, starts}, kRunLength);
    cuda::WithFloatType(updates.type, [&]<class T>(T) {
      const auto launch = cuda::AreWholePieces(updates.data, out, plan.row_size * sizeof(T))
                              ? LaunchWrite<T, sizeof(cuda::Piece) / sizeof(T)>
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
      cuda::LaunchEach(count, stream, MergeRuns{entries, spare, count, cuda::Divisor(length)}, 64);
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
