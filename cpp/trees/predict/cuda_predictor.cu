#include "trees/predict/cuda_predictor.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>

#include "core/error.h"
#include "cuda/runtime.h"
#include "trees/kernels/cuda/finish.h"
#include "trees/kernels/cuda/row_per_thread.h"
#include "trees/kernels/cuda/spread_trees.h"
#include "trees/predict/predictor.h"

namespace ortboost::trees {
namespace {

struct WalkLaunch {
  bool spreads_trees;
  unsigned height_log2;
  bool is_staged;
  cuda::Grid grid;
};

// `key_bytes` are those of one row.
WalkLaunch PlanWalk(size_t rows, size_t key_bytes) {
  // An estimate, which no GPU has confirmed: eight warps on each multiprocessor are enough for a
  // thread per row to be the faster kernel.
  constexpr size_t kRowsPerMultiprocessor = 8 * cuda::kWarpSize;
  const size_t share = cuda::DivideUp(rows, cuda::MultiprocessorCount());
  const bool spreads = share < kRowsPerMultiprocessor;
  const size_t fixed_bytes = spreads ? kSpreadLeafBytes : 0;
  const auto keys_fit = [&](size_t height) {
    return fixed_bytes + height * key_bytes <= cuda::kMaxSharedBytes;
  };

  // A block has fewer rows if that makes their keys fit.
  size_t height = spreads ? std::min<size_t>(std::bit_ceil(share), cuda::kWarpSize) : 128;
  const bool is_staged = keys_fit(spreads ? 1 : cuda::kWarpSize);
  while (is_staged && !keys_fit(height)) height /= 2;
  const cuda::Grid grid{cuda::DivideUp(rows, height),
                        spreads ? kSpreadThreads : static_cast<unsigned>(height),
                        fixed_bytes + (is_staged ? height * key_bytes : 0)};
  return {spreads, static_cast<unsigned>(std::countr_zero(height)), is_staged, grid};
}

template <class Real>
class PackedPredictor final : public CudaPredictor {
 public:
  PackedPredictor(const Model& model, bool input_is_float64)
      : features_(model.column_count()),
        widths_(model.widths()),
        margin_steps_(model.head().margin_steps),
        leaves_(model.forests()[0], input_is_float64),
        head_(model.head(), input_is_float64),
        start_values_(leaves_.start_values) {
    const Forest& forest = model.forests()[0];
    const WalkPlan<Real> plan(forest, leaves_);
    if (const auto* wide = std::get_if<1>(&plan.nodes)) {
      wide_ = Convert(*wide);
    } else {
      narrow_ = Convert(std::get<0>(plan.nodes));
    }
    columns_ = plan.columns;
    OrderTrees(plan.trees);
    start_values_.resize(forest.outputs);
    header_.tree_count = roots_.size();
    header_.column_count = columns_.size();
    header_.outputs = forest.outputs;
    header_.layout = leaves_.layout;
    header_.aggregate = forest.aggregate;
    OnCurrentDevice();
  }

  size_t scratch_per_row() const override { return 2 * widths_.widest * sizeof(double); }

  void Run(const Matrix& input, const Outputs& outputs, bool wants_margins, void* scratch,
           void* stream) const override {
    RequireColumns(features_, input.columns);
    const DeviceCopy& copy = OnCurrentDevice();
    auto* values = static_cast<double*>(scratch);
    if (leaves_.sums_in_float64) {
      LaunchWalk<double>(copy.forest, input, values, stream);
    } else {
      LaunchWalk<float>(copy.forest, input, values, stream);
    }
    const HeadBlock all_rows{.values = values,
                             .spare = values + widths_.widest * input.rows,
                             .rows = input.rows,
                             .stride = input.rows,
                             .scores_are_float64 = outputs.score_type == DType::kFloat64,
                             .labels = outputs.labels,
                             .label_columns = widths_.labels};
    const CudaFinish finish{copy.head, wants_margins ? margin_steps_ : head_.steps.size(),
                            wants_margins ? widths_.margins : widths_.scores, all_rows,
                            outputs.scores};
    cuda::LaunchEach(input.rows, stream, finish, 128);
  }

 private:
  void OrderTrees(const std::vector<WalkTree>& trees) {
    std::vector<uint32_t> order(trees.size());
    std::iota(order.begin(), order.end(), 0);
    if (leaves_.layout == LeafTable::kScalar) {
      std::ranges::stable_sort(order, {},
                               [&](uint32_t tree) { return leaves_.tree_outputs[tree]; });
      first_trees_.resize(leaves_.outputs + 1);
      for (const uint32_t tree : order) {
        tree_outputs_.push_back(leaves_.tree_outputs[tree]);
        ++first_trees_[tree_outputs_.back() + 1];
      }
      std::partial_sum(first_trees_.begin(), first_trees_.end(), first_trees_.begin());
    }
    for (const uint32_t tree : order) roots_.push_back(trees[tree].root);
  }

  template <class Sum>
  void LaunchWalk(const CudaForest<Real>& forest, const Matrix& input, double* totals,
                  void* stream) const {
    const WalkLaunch launch = PlanWalk(input.rows, columns_.size() * sizeof(Real));
    const CudaBatch<Real> batch{forest,           input,
                                totals,           launch.height_log2,
                                launch.is_staged, unsigned{sizeof(Real)} << launch.height_log2};
    const auto with_nodes = [&]<class Index>(Index) {
      const CudaWalker<Real, Sum, Index> walker{batch};
      if (launch.spreads_trees)
        return cuda::Launch(launch.grid, stream, SpreadTrees<Real, Sum, Index>{walker});
      cuda::Launch(launch.grid, stream, RowPerThread<Real, Sum, Index>{walker});
    };
    wide_.empty() ? with_nodes(NarrowIndex{}) : with_nodes(uint32_t{});
  }

  // Narrow nodes save nothing beside a 64-bit cut.
  using NarrowIndex = std::conditional_t<std::is_same_v<Real, float>, uint16_t, uint32_t>;

  struct DeviceCopy {
    CudaForest<Real> forest;
    HeadView head;
    std::vector<cuda::Resource> memory;
  };

  template <class Index, class To = std::conditional_t<sizeof(Index) == 2, NarrowIndex, Index>>
  static std::vector<CudaNode<Real, To>> Convert(const std::vector<WalkNode<Real, Index>>& nodes) {
    std::vector<CudaNode<Real, To>> converted;
    converted.reserve(nodes.size());
    for (const auto& node : nodes) {
      converted.push_back(CudaNode<Real, To>::Of(node.cut, node.place / kGroupRows, node.jump));
    }
    return converted;
  }

  const DeviceCopy& OnCurrentDevice() const {
    const int device = cuda::CurrentDevice();
    const std::lock_guard lock(mutex_);
    if (const auto found = copies_.find(device); found != copies_.end()) return found->second;

    DeviceCopy copy{header_, {}, {}};
    const cuda::Resource stream = cuda::CreateStream();
    const auto upload = [&]<class T>(const std::vector<T>& values) {
      const size_t bytes = values.size() * sizeof(T);
      void* memory = copy.memory.emplace_back(cuda::AllocateOnDevice(bytes)).get();
      cuda::Copy(memory, values.data(), bytes, stream.get());
      return static_cast<const T*>(memory);
    };
    copy.forest.nodes = wide_.empty() ? static_cast<const void*>(upload(narrow_)) : upload(wide_);
    copy.forest.roots = upload(roots_);
    copy.forest.tree_outputs = upload(tree_outputs_);
    copy.forest.first_trees = upload(first_trees_);
    copy.forest.columns = upload(columns_);
    copy.forest.floats = upload(leaves_.floats);
    copy.forest.doubles = upload(leaves_.doubles);
    copy.forest.votes = upload(leaves_.votes.items);
    copy.forest.vote_bounds = upload(leaves_.votes.bounds);
    copy.forest.start_values = upload(start_values_);
    copy.head = {upload(head_.steps), upload(head_.numbers), upload(head_.integers)};
    cuda::Wait(stream.get());
    return copies_.emplace(device, std::move(copy)).first->second;
  }

  size_t features_;
  HeadWidths widths_;
  size_t margin_steps_;
  CudaForest<Real> header_{};  // Without its pointers.
  LeafTable leaves_;
  PackedHead head_;
  std::vector<CudaNode<Real, NarrowIndex>> narrow_;  // One of these two is empty.
  std::vector<CudaNode<Real, uint32_t>> wide_;
  std::vector<uint32_t> roots_, tree_outputs_, first_trees_;
  std::vector<Column<Real>> columns_;
  std::vector<double> start_values_;

  mutable std::mutex mutex_;
  mutable std::map<int, DeviceCopy> copies_;
};

}  // namespace

std::unique_ptr<CudaPredictor> CudaPredictor::Create(const Model& model, DType input_type) {
  RequireInputType(model, input_type);
  Require(model.HasGpuKernel(),
          "no GPU kernel looks categories up, checks for missing values, or runs linear leaves or "
          "several forests");
  const bool is_float64 = input_type == DType::kFloat64;
  if (model.forests()[0].ComparesInFloat64(is_float64)) {
    return std::make_unique<PackedPredictor<double>>(model, is_float64);
  }
  return std::make_unique<PackedPredictor<float>>(model, is_float64);
}

}  // namespace ortboost::trees
