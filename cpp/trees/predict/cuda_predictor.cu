#include "trees/predict/cuda_predictor.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/error.h"
#include "cuda/runtime.h"
#include "trees/kernels/cuda/finish.h"
#include "trees/kernels/cuda/walk.h"
#include "trees/predict/predictor.h"

namespace ortboost::trees {
namespace {

template <class Real>
class PackedPredictor final : public CudaPredictor {
 public:
  PackedPredictor(const Model& model, bool input_is_float64)
      : features_(model.column_count()),
        widths_(model.widths()),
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
    for (const WalkTree& tree : plan.trees) {
      const bool is_scalar = leaves_.layout == LeafTable::kScalar;
      trees_.push_back({tree.root, is_scalar ? leaves_.tree_outputs[trees_.size()] : 0});
    }
    std::stable_sort(trees_.begin(), trees_.end(),
                     [](CudaTree a, CudaTree b) { return a.output < b.output; });
    start_values_.resize(forest.outputs);
    header_.tree_count = trees_.size();
    header_.column_count = columns_.size();
    header_.outputs = forest.outputs;
    header_.layout = leaves_.layout;
    header_.aggregate = forest.aggregate;
    OnCurrentDevice();
  }

  size_t scratch_per_row() const override { return 2 * widths_.widest * sizeof(double); }

  void Run(const Matrix& input, const Outputs& outputs, void* scratch,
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
    cuda::LaunchEach(
        input.rows, stream,
        CudaFinish{copy.head, head_.steps.size(), widths_.scores, all_rows, outputs.scores}, 128);
  }

 private:
  template <class Sum>
  void LaunchWalk(const CudaForest<Real>& forest, const Matrix& input, double* totals,
                  void* stream) const {
    const size_t row_bytes = columns_.size() * sizeof(Real);
    const bool staged = 32 * row_bytes <= cuda::kMaxSharedBytes;
    unsigned threads = 128;
    while (staged && threads > 32 && threads * row_bytes > cuda::kPlainSharedBytes) threads /= 2;
    const cuda::Grid grid{cuda::DivideUp(input.rows, threads), threads,
                          staged ? threads * row_bytes : 0};
    if (!wide_.empty()) {
      cuda::Launch(grid, stream, CudaWalk<Real, Sum, uint32_t>{forest, input, totals, staged});
    } else {
      cuda::Launch(grid, stream, CudaWalk<Real, Sum, NarrowIndex>{forest, input, totals, staged});
    }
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
      converted.push_back({node.cut, To(node.place / kGroupRows), node.jump});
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
    copy.forest.trees = upload(trees_);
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
  CudaForest<Real> header_{};  // Without its pointers.
  LeafTable leaves_;
  PackedHead head_;
  std::vector<CudaNode<Real, NarrowIndex>> narrow_;  // One of these two is empty.
  std::vector<CudaNode<Real, uint32_t>> wide_;
  std::vector<CudaTree> trees_;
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
