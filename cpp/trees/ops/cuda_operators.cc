#include "trees/ops/cuda_operators.h"

#include <array>
#include <cstring>
#include <mutex>

#include "cuda/runtime.h"
#include "trees/ops/forest_kernel.h"
#include "trees/predict/cuda_predictor.h"

namespace ortboost::trees {
namespace {

class DeviceKernel final : public CudaKernel {
 public:
  DeviceKernel(const Model& model, DType input_type, DType score_type)
      : predictor_(CudaPredictor::Create(model, input_type)), outputs_(model, score_type) {}

  void Run(const RunContext& context, const CudaQueue& queue) const override {
    const Matrix input = RowsOf(context.Input(0));
    const Outputs outputs = outputs_.Allocate(input.rows, context);
    predictor_->Run(input, outputs, /*wants_margins=*/false,
                    queue.Scratch(input.rows * predictor_->scratch_per_row()), queue.stream());
  }

 private:
  std::unique_ptr<CudaPredictor> predictor_;
  NodeOutputs outputs_;
};

// Each task of the pool takes a few chunks of rows, and uses two channels to the GPU in turn. It
// fills the pinned buffer of one while the chunk in the other is copied and predicted.
class OffloadedKernel final : public Kernel {
 public:
  OffloadedKernel(const Model& model, DType input_type, DType score_type)
      : device_(cuda::CurrentDevice()),
        predictor_(CudaPredictor::Create(model, input_type)),
        on_cpu_(model, input_type, score_type),
        outputs_(model, score_type),
        features_(model.column_count()),
        fewest_rows_(std::max(kFewestRows, kFewestPaths / model.forests()[0].roots.size())),
        input_bytes_(features_ * SizeOf(input_type)),
        score_bytes_(model.widths().scores * SizeOf(score_type)),
        label_columns_(model.widths().labels) {
    const size_t row_bytes = input_bytes_ + score_bytes_ + label_columns_ * sizeof(int64_t);
    // An even number, so that each part of a buffer starts on 8 bytes.
    chunk_rows_ = 2 * std::max<size_t>(kChunkBytes / row_bytes / 2, 1);
    scores_at_ = chunk_rows_ * input_bytes_;
    labels_at_ = scores_at_ + chunk_rows_ * score_bytes_;
    scratch_at_ = labels_at_ + chunk_rows_ * label_columns_ * sizeof(int64_t);
  }

  void Run(const RunContext& context) const override {
    const Matrix input = RowsOf(context.Input(0));
    if (input.rows < fewest_rows_) return on_cpu_.Run(context);
    RequireColumns(features_, input.columns);
    const Outputs outputs = outputs_.Allocate(input.rows, context);
    ParallelBlocks(context, input.rows, kChunksPerTask * chunk_rows_,
                   [&](size_t begin, size_t end) { PredictRange(input, begin, end, outputs); });
  }

 private:
  // Estimates, which no GPU has confirmed: the CPU walks this many paths in about the time of a
  // round trip to the GPU.
  static constexpr size_t kFewestRows = 1024, kFewestPaths = 250'000;
  static constexpr size_t kChunkBytes = 4 << 20, kChunksPerTask = 4;

  // Both buffers hold a chunk's input, scores and labels, and the device's also its scratch.
  struct Channel {
    cuda::Resource host, device;
    cuda::Resource stream;  // Released first, which waits for whatever still uses the buffers.
    size_t first = 0, rows = 0;
  };

  static std::byte* At(const cuda::Resource& buffer, size_t offset) {
    return static_cast<std::byte*>(buffer.get()) + offset;
  }

  void PredictRange(const Matrix& input, size_t begin, size_t end, const Outputs& outputs) const {
    const cuda::DeviceScope scope(device_);
    std::array channels = {TakeChannel(), TakeChannel()};
    for (size_t turn = 0; begin < end; begin += chunk_rows_, turn ^= 1) {
      Collect(channels[turn], outputs);
      Send(channels[turn], input, begin, std::min(chunk_rows_, end - begin), outputs);
    }
    for (Channel& channel : channels) Collect(channel, outputs);
    const std::lock_guard lock(mutex_);
    for (Channel& channel : channels) idle_.push_back(std::move(channel));
  }

  Channel TakeChannel() const {
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      Channel channel = std::move(idle_.back());
      idle_.pop_back();
      return channel;
    }
    return {cuda::AllocatePinned(scratch_at_),
            cuda::AllocateOnDevice(scratch_at_ + chunk_rows_ * predictor_->scratch_per_row()),
            cuda::CreateStream()};
  }

  // Columns beyond the last that the trees read stay behind.
  void Send(Channel& channel, const Matrix& input, size_t first, size_t rows,
            const Outputs& outputs) const {
    channel.first = first;
    channel.rows = rows;
    const size_t rows_per_copy = input.columns == features_ ? rows : 1;
    for (size_t row = 0; row < rows; row += rows_per_copy) {
      std::memcpy(At(channel.host, row * input_bytes_), input.Rows(first + row, 1).data,
                  rows_per_copy * input_bytes_);
    }
    void* stream = channel.stream.get();
    cuda::Copy(channel.device.get(), channel.host.get(), rows * input_bytes_, stream);
    predictor_->Run({channel.device.get(), input.type, rows, features_, ptrdiff_t(features_), 1},
                    {At(channel.device, scores_at_), outputs.score_type,
                     reinterpret_cast<int64_t*>(At(channel.device, labels_at_))},
                    /*wants_margins=*/false, At(channel.device, scratch_at_), stream);
    cuda::Copy(At(channel.host, scores_at_), At(channel.device, scores_at_), rows * score_bytes_,
               stream);
    if (outputs.labels) {
      cuda::Copy(At(channel.host, labels_at_), At(channel.device, labels_at_),
                 rows * label_columns_ * sizeof(int64_t), stream);
    }
  }

  void Collect(Channel& channel, const Outputs& outputs) const {
    if (channel.rows == 0) return;
    cuda::Wait(channel.stream.get());
    std::memcpy(static_cast<std::byte*>(outputs.scores) + channel.first * score_bytes_,
                At(channel.host, scores_at_), channel.rows * score_bytes_);
    if (outputs.labels) {
      std::memcpy(outputs.labels + channel.first * label_columns_, At(channel.host, labels_at_),
                  channel.rows * label_columns_ * sizeof(int64_t));
    }
    channel.rows = 0;
  }

  int device_;
  std::unique_ptr<CudaPredictor> predictor_;
  ForestKernel on_cpu_;
  NodeOutputs outputs_;
  size_t features_, fewest_rows_;
  size_t input_bytes_, score_bytes_, label_columns_;  // Of a row.
  size_t chunk_rows_, scores_at_, labels_at_, scratch_at_;

  mutable std::mutex mutex_;
  mutable std::vector<Channel> idle_;
};

}  // namespace

std::unique_ptr<CudaKernel> MakeCudaKernel(const Model& model, DType input_type, DType score_type) {
  return std::make_unique<DeviceKernel>(model, input_type, score_type);
}

std::unique_ptr<Kernel> MakeOffloadedKernel(const Model& model, DType input_type,
                                            DType score_type) {
  return std::make_unique<OffloadedKernel>(model, input_type, score_type);
}

}  // namespace ortboost::trees
