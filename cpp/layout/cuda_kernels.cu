#include "layout/cuda_kernels.h"

#include <algorithm>

#include "cuda/divisor.h"
#include "cuda/elements.h"
#include "layout/plan.h"

namespace ortboost::layout {
namespace {

using cuda::kQuad;

// Rotary and TriMatrix only move elements or change their sign, so they see them as integers.
// Each of their threads takes several units, which are Pieces where the tensors allow it.
constexpr unsigned kThreads = 256, kUnitsPerThread = 4;

cuda::Grid GridOfUnits(size_t count) {
  return {cuda::DivideUp(count, kThreads * kUnitsPerThread), kThreads};
}

ORTBOOST_DEVICE size_t UnitOf(const cuda::Block& block, unsigned thread, unsigned turn) {
  return (block.index * kUnitsPerThread + turn) * kThreads + thread;
}

template <class Word, unsigned kWords>
struct Rotate {
  using Unit = cuda::Pack<Word, kWords>;

  const Unit* x;
  Unit* out;
  size_t count;
  cuda::Divisor half;
  Word signs;
  bool negates_second;

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    block.Phase([&](unsigned thread) {
      Unit units[kUnitsPerThread] = {};
      bool negated[kUnitsPerThread] = {};
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kUnitsPerThread; ++turn) {
        const size_t i = UnitOf(block, thread, turn);
        const bool is_second = half.Divide(i).quotient % 2 == 1;
        negated[turn] = is_second == negates_second;
        if (i < count) units[turn] = x[is_second ? i - half.value() : i + half.value()];
      }
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kUnitsPerThread; ++turn) {
        for (Word& word : units[turn].lanes) word ^= negated[turn] ? signs : 0;
        if (const size_t i = UnitOf(block, thread, turn); i < count) out[i] = units[turn];
      }
    });
  }
};

class RotaryKernel final : public CudaKernel {
 public:
  explicit RotaryKernel(const NodeInfo& node) : side_(ReadSide(node)) {}

  void Run(const RunContext& context, const CudaQueue& queue) const override {
    const TensorView x = context.Input(0);
    const size_t half =
        RotaryHalfWidth(x.shape, context.InputCount() > 1 ? context.Input(1) : TensorView{});
    void* out = context.AllocateOutput(0, x.shape);
    if (x.shape.ElementCount() == 0) return;
    const size_t size = SizeOf(x.type);
    const auto launch = [&]<class Word, unsigned kWords>(cuda::Pack<Word, kWords> unit) {
      using Unit = decltype(unit);
      const size_t count = x.shape.ElementCount() * size / sizeof(Unit);
      cuda::Launch(GridOfUnits(count), queue.stream(),
                   Rotate<Word, kWords>{static_cast<const Unit*>(x.data), static_cast<Unit*>(out),
                                        count, cuda::Divisor(half * size / sizeof(Unit)),
                                        static_cast<Word>(size == 4 ? 0x80000000 : 0x80008000),
                                        side_ == Side::kLeft});
    };
    if (cuda::AreWholePieces(x.data, out, half * size)) return launch(cuda::Quad<uint32_t>{});
    size == 4 ? launch(cuda::Pack<uint32_t, 1>{}) : launch(cuda::Pack<uint16_t, 1>{});
  }

 private:
  Side side_;
};

// With several lanes, a row must be whole units.
template <class Bits, unsigned kLanes>
struct FillTriangles {
  using Unit = cuda::Pack<Bits, kLanes>;

  Unit* out;
  size_t count;
  cuda::Divisor columns;
  Bits lower, diagonal, upper;

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    block.Phase([&](unsigned thread) {
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kUnitsPerThread; ++turn) {
        const size_t i = UnitOf(block, thread, turn);
        const auto [row, column] = columns.Divide(i * kLanes);
        const int on_diagonal = row < column ? -1 : int(std::min<size_t>(row - column, kLanes));
        Unit unit;
        ORTBOOST_DEVICE_UNROLL
        for (int lane = 0; lane < int{kLanes}; ++lane) {
          unit.lanes[lane] = lane < on_diagonal ? lower : lane == on_diagonal ? diagonal : upper;
        }
        if (i < count) out[i] = unit;
      }
    });
  }
};

template <class Bits>
void LaunchFill(const Shape& shape, const Bits* constants, void* out, void* stream) {
  const auto launch = [&]<unsigned kLanes>(cuda::Pack<Bits, kLanes> unit) {
    const size_t count = shape.ElementCount() / kLanes;
    cuda::Launch(GridOfUnits(count), stream,
                 FillTriangles<Bits, kLanes>{static_cast<decltype(unit)*>(out), count,
                                             cuda::Divisor(shape[1]), constants[0], constants[1],
                                             constants[2]});
  };
  if (!cuda::AreWholePieces(out, out, shape[1] * sizeof(Bits)))
    return launch(cuda::Pack<Bits, 1>{});
  launch(cuda::Pack<Bits, sizeof(cuda::Piece) / sizeof(Bits)>{});
}

class TriMatrixKernel final : public CudaKernel {
 public:
  void Run(const RunContext& context, const CudaQueue& queue) const override {
    const TensorView constants = context.Input(1);
    const Shape shape = TriMatrixShape(context.Input(0), constants.shape);
    void* out = context.AllocateOutput(0, shape);
    if (shape.ElementCount() == 0) return;
    if (constants.type == DType::kFloat32) {
      LaunchFill(shape, constants.Elements<uint32_t>().data(), out, queue.stream());
    } else {
      LaunchFill(shape, constants.Elements<uint16_t>().data(), out, queue.stream());
    }
  }
};

// A block reads a square along its rows into shared memory, and writes it along its columns.
template <class From, class To>
struct TransposeCast {
  static constexpr unsigned kSide = 64, kStride = kSide + 1;  // A column then spans all banks.
  static constexpr unsigned kQuadsPerLine = kSide / kQuad;
  static constexpr unsigned kLinesPerTurn = kThreads / kQuadsPerLine;
  static constexpr unsigned kTurns = kSide / kLinesPerTurn;

  const From* x;
  To* out;
  size_t height, width;
  cuda::Divisor across;
  bool reads_quads, writes_quads;

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    auto* tile = reinterpret_cast<float*>(block.shared);
    const cuda::Divisor::Result square = across.Divide(block.index);
    const size_t top = square.quotient * kSide, left = square.remainder * kSide;
    block.Phase([&](unsigned thread) {
      const unsigned first = thread / kQuadsPerLine, j = thread % kQuadsPerLine * kQuad;
      cuda::Quad<From> quads[kTurns] = {};
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kTurns; ++turn) {
        const size_t row = top + first + turn * kLinesPerTurn, column = left + j;
        if (row < height && column < width) {
          quads[turn] = cuda::LoadQuad(x + row * width + column, width - column, reads_quads);
        }
      }
      ORTBOOST_DEVICE_UNROLL
      for (unsigned k = 0; k < kTurns * kQuad; ++k) {
        tile[(first + k / kQuad * kLinesPerTurn) * kStride + j + k % kQuad] =
            cuda::Widen(quads[k / kQuad].lanes[k % kQuad]);
      }
    });
    block.Phase([&](unsigned thread) {
      const unsigned i = thread % kQuadsPerLine * kQuad;
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kTurns; ++turn) {
        const unsigned j = thread / kQuadsPerLine + turn * kLinesPerTurn;
        const size_t row = top + i, column = left + j;
        if (row >= height || column >= width) continue;
        cuda::Quad<To> quad;
        ORTBOOST_DEVICE_UNROLL
        for (unsigned k = 0; k < kQuad; ++k) {
          quad.lanes[k] = cuda::Narrow<To>(tile[(i + k) * kStride + j]);
        }
        cuda::StoreQuad(quad, out + column * height + row, height - row, writes_quads);
      }
    });
  }
};

template <class From, class To>
void LaunchTranspose(const TensorView& x, void* out, void* stream) {
  using Body = TransposeCast<From, To>;
  const size_t height = x.shape[0], width = x.shape[1];
  const size_t across = cuda::DivideUp(width, Body::kSide);
  cuda::Launch({across * cuda::DivideUp(height, Body::kSide), kThreads,
                Body::kSide * Body::kStride * sizeof(float)},
               stream,
               Body{static_cast<const From*>(x.data), static_cast<To*>(out), height, width,
                    cuda::Divisor(across),
                    width % kQuad == 0 && cuda::IsAligned(x.data, sizeof(cuda::Quad<From>)),
                    height % kQuad == 0 && cuda::IsAligned(out, sizeof(cuda::Quad<To>))});
}

class TransposeCastKernel final : public CudaKernel {
 public:
  void Run(const RunContext& context, const CudaQueue& queue) const override {
    const TensorView x = context.Input(0);
    void* out = context.AllocateOutput(0, TransposedShape(x.shape));
    if (x.shape.ElementCount() == 0) return;
    if (x.type == DType::kFloat32)
      return LaunchTranspose<float, cuda::Half>(x, out, queue.stream());
    LaunchTranspose<cuda::Half, float>(x, out, queue.stream());
  }
};

}  // namespace

std::unique_ptr<CudaKernel> MakeRotaryCudaKernel(const NodeInfo& node) {
  return std::make_unique<RotaryKernel>(node);
}

std::unique_ptr<CudaKernel> MakeTriMatrixCudaKernel(const NodeInfo&) {
  return std::make_unique<TriMatrixKernel>();
}

std::unique_ptr<CudaKernel> MakeTransposeCastCudaKernel(const NodeInfo&) {
  return std::make_unique<TransposeCastKernel>();
}

}  // namespace ortboost::layout
