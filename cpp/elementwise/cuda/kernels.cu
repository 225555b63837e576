#include "elementwise/cuda/kernels.h"

#include <bit>

#include "core/broadcast.h"
#include "elementwise/cuda/map.h"
#include "elementwise/cuda/softmax.h"

namespace ortboost::elementwise {
namespace {

// Fills in the argument of one launch.
class MapBuilder {
 public:
  MapBuilder(const CudaProgram& program, size_t count) : slot_count_(program.slot_count) {
    map_.count = count;
    map_.instruction_count = program.instructions.size();
    std::copy(program.instructions.begin(), program.instructions.end(), map_.instructions);
    std::copy(program.constants.begin(), program.constants.end(), map_.constants);
  }

  void AddInput(const TensorView& input, const StridedLayout& layout) {
    map_.inputs[map_.input_count++] = Describe(const_cast<void*>(input.data), input.type, layout,
                                               sizeof(cuda::Piece) / SizeOf(input.type));
    input_bytes_ += SizeOf(input.type);
  }

  void SetOutput(size_t index, void* data, DType type, const StridedLayout& layout) {
    map_.outputs[index] = Describe(data, type, layout, cuda::kQuad);
  }

  void Launch(void* stream) {
    // Several blocks with this much in flight each are meant to cover the memory's latency.
    constexpr size_t kStagedBytes = 16 << 10;
    const size_t slot_bytes = slot_count_ * sizeof(float) * CudaMap::kLanes;
    const size_t round_bytes = std::max<size_t>(input_bytes_, 2) * CudaMap::kLanes;
    const unsigned threads = 128 * (round_bytes + slot_bytes) <= cuda::kPlainSharedBytes ? 128 : 32;
    const size_t rounds = std::max<size_t>(kStagedBytes / (128 * round_bytes), 1);
    map_.tile_size = rounds * threads * CudaMap::kLanes;
    for (unsigned i = 0; i < map_.input_count; ++i) {
      map_.inputs[i].staged = map_.slots;
      map_.slots += map_.tile_size * SizeOf(map_.inputs[i].type);
    }
    cuda::Launch(
        {cuda::DivideUp(map_.count, map_.tile_size), threads, map_.slots + threads * slot_bytes},
        stream, map_);
  }

 private:
  // `group` is the number of elements that the kernel would like to move at once.
  CudaMap::Tensor Describe(void* data, DType type, const StridedLayout& layout, size_t group) {
    Require(axis_count_ + layout.rank() <= CudaMap::kMaxAxes, "on a GPU, the tensors may have ",
            +CudaMap::kMaxAxes, " axes in all that cannot be merged, and these have more");
    const auto first = static_cast<uint8_t>(axis_count_);
    for (size_t i = 0; i < layout.rank(); ++i) {
      map_.axes[axis_count_++] = {cuda::Divisor(layout[i].size), layout[i].stride};
    }
    // Outer strides are multiples of a contiguous inner axis, so its alignment carries over.
    CudaMap::Access access = CudaMap::kOneByOne;
    if (layout.rank() == 1 || layout[0].size % group == 0) {
      if (layout[0].stride == 0) access = CudaMap::kRepeated;
      if (layout[0].stride == 1 && cuda::IsAligned(data, group * SizeOf(type))) {
        access = CudaMap::kAdjacent;
      }
    }
    return {data, type, 0, first, static_cast<uint8_t>(axis_count_ - 1), access};
  }

  CudaMap map_{};
  size_t slot_count_;
  size_t axis_count_ = 0;
  size_t input_bytes_ = 0;  // Per position.
};

class MapKernel final : public CudaKernel {
 public:
  explicit MapKernel(const Formula& formula)
      : plan_(formula),
        input_count_(formula.expression.input_types.size()),
        output_type_(formula.expression.output_type),
        joint_(CompileForCuda(formula.expression, 0, formula.expression.outputs.size())) {
    for (size_t i = 0; i < formula.expression.outputs.size(); ++i) {
      separate_.push_back(CompileForCuda(formula.expression, i, i + 1));
    }
  }

  void Run(const RunContext& context, const CudaQueue& queue) const override {
    std::vector<TensorView> inputs;
    for (size_t i = 0; i < input_count_; ++i) {
      inputs.push_back(context.Input(i));
      Require(inputs[i].type != DType::kAny, "input ", i, " is missing");
    }
    std::vector<Shape> loops(separate_.size());
    for (size_t i = 0; i < loops.size(); ++i) loops[i] = plan_.LoopShape(i, inputs);

    const auto launch = [&](const CudaProgram& program, size_t first, size_t last) {
      const Shape& loop = loops[first];
      void* outputs[kMaxOutputs];
      for (size_t i = first; i < last; ++i) {
        outputs[i] = context.AllocateOutput(i, plan_.OutputShape(loop));
      }
      if (loop.ElementCount() == 0) return;
      MapBuilder builder(program, loop.ElementCount());
      StridedLayout layout;
      for (const uint32_t input : program.inputs) {
        layout.SetBroadcast(inputs[input].shape, loop);
        builder.AddInput(inputs[input], layout);
      }
      plan_.transpose_middle() ? layout.SetMiddleTransposed(loop) : layout.SetBroadcast(loop, loop);
      for (size_t i = first; i < last; ++i) builder.SetOutput(i, outputs[i], output_type_, layout);
      builder.Launch(queue.stream());
    };
    if (std::equal(loops.begin() + 1, loops.end(), loops.begin())) {
      return launch(joint_, 0, loops.size());
    }
    for (size_t i = 0; i < loops.size(); ++i) launch(separate_[i], i, i + 1);
  }

 private:
  Plan plan_;
  size_t input_count_;
  DType output_type_;
  CudaProgram joint_;                  // For outputs of one shape.
  std::vector<CudaProgram> separate_;  // One for each output.
};

// Unsigned, so that it wraps around.
struct OneMinus {
  const uint32_t* x;
  uint32_t* out;
  size_t count;
  bool aligned;

  ORTBOOST_DEVICE void operator()(size_t quad) const {
    const size_t at = quad * cuda::kQuad;
    const bool whole = aligned && at + cuda::kQuad <= count;
    cuda::Quad<uint32_t> values = cuda::LoadQuad(x + at, count - at, whole);
    for (uint32_t& value : values.lanes) value = 1 - value;
    cuda::StoreQuad(values, out + at, count - at, whole);
  }
};

class OneMinusKernel final : public CudaKernel {
 public:
  void Run(const RunContext& context, const CudaQueue& queue) const override {
    const TensorView x = context.Input(0);
    auto* out = static_cast<uint32_t*>(context.AllocateOutput(0, x.shape));
    const size_t count = x.shape.ElementCount();
    cuda::LaunchEach(cuda::DivideUp(count, cuda::kQuad), queue.stream(),
                     OneMinus{static_cast<const uint32_t*>(x.data), out, count,
                              cuda::AreWholePieces(x.data, out)});
  }
};

template <class T>
void LaunchMulSoftmax(const TensorView& x, void* out, void* stream) {
  using Body = CudaMulSoftmax<T>;
  constexpr size_t kElementsPerThread = 16;
  const size_t width = x.shape.back(), rows = x.shape.ElementCount() / width;
  const auto team = static_cast<unsigned>(
      std::min<size_t>(std::bit_ceil(cuda::DivideUp(width, kElementsPerThread)), Body::kThreads));
  const size_t height = Body::kThreads / team, tile_bytes = height * width * sizeof(T);
  const bool aligned = cuda::AreWholePieces(x.data, out, width * sizeof(T));
  const bool staged = aligned && Body::kPartialBytes + tile_bytes <= cuda::kMaxSharedBytes;
  cuda::Launch({cuda::DivideUp(rows, height), Body::kThreads,
                Body::kPartialBytes + (staged ? tile_bytes : 0)},
               stream,
               Body{static_cast<const T*>(x.data), static_cast<T*>(out), rows, width, team, aligned,
                    staged});
}

class MulSoftmaxKernel final : public CudaKernel {
 public:
  void Run(const RunContext& context, const CudaQueue& queue) const override {
    const TensorView x = context.Input(0);
    Require(!x.shape.empty(), "the input must have an axis for the softmax, but it is a scalar");
    void* out = context.AllocateOutput(0, x.shape);
    if (x.shape.ElementCount() == 0) return;
    cuda::WithFloatType(x.type, [&]<class T>(T) { LaunchMulSoftmax<T>(x, out, queue.stream()); });
  }
};

}  // namespace

std::unique_ptr<CudaKernel> MakeCudaKernel(const Formula& formula) {
  return std::make_unique<MapKernel>(formula);
}

std::unique_ptr<CudaKernel> MakeOneMinusInt32CudaKernel() {
  return std::make_unique<OneMinusKernel>();
}

std::unique_ptr<CudaKernel> MakeMulSoftmaxCudaKernel() {
  return std::make_unique<MulSoftmaxKernel>();
}

}  // namespace ortboost::elementwise
