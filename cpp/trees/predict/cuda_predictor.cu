#include "trees/predict/cuda_predictor.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "cuda/runtime.h"
#include "trees/kernels/cuda/walk.h"
#include "trees/predict/predictor.h"

namespace ortboost::trees {
namespace {

template <class Real>
class PackedPredictor final : public CudaPredictor {
 public:
  explicit PackedPredictor(const Forest& forest)
      : features_(CountFeatures(forest)),
        leaves_(forest),
        base_values_(forest.base_values),
        labels_(forest.labels) {
    const WalkPlan<Real> plan(forest, leaves_);
    if (const auto* wide = std::get_if<1>(&plan.nodes)) {
      wide_ = Convert(*wide);
    } else {
      narrow_ = Convert(std::get<0>(plan.nodes));
    }
    columns_ = plan.columns;
    for (const WalkTree& tree : plan.trees) {
      const bool is_scalar = leaves_.layout == LeafTable<Real>::kScalar;
      trees_.push_back({tree.root, is_scalar ? leaves_.tree_targets[trees_.size()] : 0});
    }
    std::stable_sort(trees_.begin(), trees_.end(),
                     [](CudaTree a, CudaTree b) { return a.target < b.target; });
    base_values_.resize(forest.targets);
    header_.tree_count = trees_.size();
    header_.column_count = columns_.size();
    header_.targets = forest.targets;
    header_.layout = leaves_.layout;
    header_.aggregate = forest.aggregate;
    header_.transform = forest.transform;
    header_.head = forest.head;
    OnCurrentDevice();
  }

  size_t scratch_per_row() const override { return header_.targets * sizeof(Real); }

  void Run(const Matrix& input, const Outputs& outputs, void* scratch,
           void* stream) const override {
    RequireColumns(features_, input.columns);
    const CudaForest<Real>& forest = OnCurrentDevice();
    const Totals<Real> totals{static_cast<Real*>(scratch), 1, input.rows};

    const size_t row_bytes = columns_.size() * sizeof(Real);
    const bool staged = 32 * row_bytes <= cuda::kMaxSharedBytes;
    unsigned threads = 128;
    while (staged && threads > 32 && threads * row_bytes > cuda::kPlainSharedBytes) threads /= 2;
    const cuda::Grid grid{cuda::DivideUp(input.rows, threads), threads,
                          staged ? threads * row_bytes : 0};
    if (!wide_.empty()) {
      cuda::Launch(grid, stream, CudaWalk<Real, uint32_t>{forest, input, totals, staged});
    } else {
      cuda::Launch(grid, stream, CudaWalk<Real, NarrowIndex>{forest, input, totals, staged});
    }

    const auto finish = [&]<class Score>(Score* scores) {
      cuda::LaunchEach(input.rows, stream,
                       CudaFinish<Real, Score>{forest, totals, scores, outputs.labels}, 128);
    };
    if (outputs.score_type == DType::kFloat64) return finish(static_cast<double*>(outputs.scores));
    finish(static_cast<float*>(outputs.scores));
  }

 private:
  // Narrow nodes save nothing beside a 64-bit cut.
  using NarrowIndex = std::conditional_t<std::is_same_v<Real, float>, uint16_t, uint32_t>;

  struct DeviceCopy {
    CudaForest<Real> forest;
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

  const CudaForest<Real>& OnCurrentDevice() const {
    const int device = cuda::CurrentDevice();
    const std::lock_guard lock(mutex_);
    if (const auto found = copies_.find(device); found != copies_.end())
      return found->second.forest;

    DeviceCopy copy{header_, {}};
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
    copy.forest.dense = upload(leaves_.dense);
    copy.forest.votes = upload(leaves_.votes.items);
    copy.forest.vote_bounds = upload(leaves_.votes.bounds);
    copy.forest.base_values = upload(base_values_);
    copy.forest.labels = upload(labels_);
    cuda::Wait(stream.get());
    return copies_.emplace(device, std::move(copy)).first->second.forest;
  }

  size_t features_;
  CudaForest<Real> header_{};  // Without its pointers.
  LeafTable<Real> leaves_;
  std::vector<CudaNode<Real, NarrowIndex>> narrow_;  // One of these two is empty.
  std::vector<CudaNode<Real, uint32_t>> wide_;
  std::vector<CudaTree> trees_;
  std::vector<Column<Real>> columns_;
  std::vector<double> base_values_;
  std::vector<int64_t> labels_;

  mutable std::mutex mutex_;
  mutable std::map<int, DeviceCopy> copies_;
};

}  // namespace

std::unique_ptr<CudaPredictor> CudaPredictor::Create(const Forest& forest, DType input_type) {
  RequireInputType(forest, input_type);
  if (input_type == DType::kFloat64) return std::make_unique<PackedPredictor<double>>(forest);
  return std::make_unique<PackedPredictor<float>>(forest);
}

}  // namespace ortboost::trees
