#include "layout/cuda_kernels.h"

#include <algorithm>

#include "cuda/divisor.h"
#include "cuda/elements.h"
#include "layout/plan.h"

namespace ortboost::layout {
namespace {

// Rotary and TriMatrix only move elements or change their sign, so they see them as integers.
// Each of their threads takes several packs of them.
constexpr unsigned kThreads = 256, kPacksPerThread = 4;

cuda::Grid GridOfPacks(size_t count) {
  return {cuda::DivideUp(count, kThreads * kPacksPerThread), kThreads};
}

// The number of the pack that a thread takes in its given turn.
ORTBOOST_DEVICE size_t PackOf(const cuda::Block& block, unsigned thread, unsigned turn) {
  return (block.index * kPacksPerThread + turn) * kThreads + thread;
}

// Swaps the halves of each row, and negates one of them. All sizes count packs.
template <class Pack>
struct Rotate {
  const Pack* x;
  Pack* out;
  size_t count;
  cuda::Divisor half;
  Pack::Word sign_bits;
  bool negates_second;

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    block.EachThread([&](unsigned thread) {
      Pack packs[kPacksPerThread] = {};
      bool is_negated[kPacksPerThread] = {};
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kPacksPerThread; ++turn) {
        const size_t i = PackOf(block, thread, turn);
        const bool is_second = half.Divide(i).quotient % 2 == 1;
        is_negated[turn] = is_second == negates_second;
        if (i < count)
          packs[turn] = cuda::Load(x + (is_second ? i - half.value() : i + half.value()));
      }
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kPacksPerThread; ++turn) {
        for (auto& word : packs[turn].words) word ^= is_negated[turn] ? sign_bits : 0;
        if (const size_t i = PackOf(block, thread, turn); i < count)
          cuda::Store(packs[turn], out + i);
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
    const uint32_t sign_bits = size == 4 ? 0x80000000 : 0x80008000;
    const auto launch = [&]<class Pack>(Pack) {
      const size_t count = x.shape.ElementCount() * size / sizeof(Pack);
      cuda::Launch(GridOfPacks(count), queue.stream(),
                   Rotate<Pack>{static_cast<const Pack*>(x.data), static_cast<Pack*>(out), count,
                                cuda::Divisor(half * size / sizeof(Pack)),
                                static_cast<Pack::Word>(sign_bits), side_ == Side::kLeft});
    };
    const auto allows = [&](size_t bytes) {
      return cuda::IsAligned(x.data, bytes) && cuda::IsAligned(out, bytes) &&
             half * size % bytes == 0;
    };
    if (allows(16)) return launch(cuda::Pack<uint32_t, 4>{});
    allows(4) ? launch(cuda::Pack<uint32_t, 1>{}) : launch(cuda::Pack<uint16_t, 1>{});
  }

 private:
  Side side_;
};

// Fills a piece of the matrix that is small enough for 32-bit indices: whole rows, or a part of
// one. Nearly every pack lies within one row and on one side of the diagonal, and is one store. The
// others are written element by element, so a row may have any width.
template <class Bits>
struct FillTriangles {
  static constexpr int kCount = cuda::kFullPack<Bits>;
  static constexpr int64_t kMaxElements = 1 << 29;

  Bits* out;
  int count, width;
  cuda::SmallDivisor twice_width;  // Twice, since it cannot be 1.
  int first_diagonal;              // The column in which the first row meets the diagonal.
  bool is_aligned;
  Bits lower, diagonal, upper;

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    block.EachThread([&](unsigned thread) {
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kPacksPerThread; ++turn) {
        const int first = static_cast<int>(PackOf(block, thread, turn)) * kCount;
        if (first >= count) return;
        const auto row = static_cast<int>(twice_width.Quotient(2 * first));
        // How far ahead the row meets the diagonal, and how far ahead it ends.
        const int column = first - row * width;
        int to_diagonal = first_diagonal + row - column, to_end = width - column;
        if (is_aligned && to_end >= kCount && (to_diagonal < 0 || to_diagonal >= kCount)) {
          cuda::Store(cuda::Repeat<kCount>(to_diagonal < 0 ? upper : lower),
                      reinterpret_cast<cuda::Pack<Bits, kCount>*>(out + first));
          continue;
        }
        int next_diagonal = first_diagonal + row + 1;
        ORTBOOST_DEVICE_UNROLL
        for (int i = 0; i < kCount; ++i) {
          if (i == to_end) {
            to_diagonal = i + next_diagonal++;
            to_end += width;
          }
          const Bits value = i < to_diagonal ? lower : i == to_diagonal ? diagonal : upper;
          if (i < count - first) out[first + i] = value;
        }
      }
    });
  }
};

template <class Bits>
void LaunchFill(const Shape& shape, const Bits* constants, void* out, void* stream) {
  using Body = FillTriangles<Bits>;
  constexpr int64_t kMost = Body::kMaxElements;
  const int64_t rows = shape[0], columns = shape[1];
  // A power of two keeps each piece as well aligned as the first.
  const auto band =
      static_cast<int64_t>(std::bit_floor<size_t>(std::max<int64_t>(kMost / columns, 1)));
  for (int64_t top = 0; top < rows; top += band) {
    for (int64_t left = 0; left < columns; left += kMost) {
      const auto width = static_cast<int>(std::min(kMost, columns - left));
      const auto count = static_cast<int>(std::min(band, rows - top) * width);
      Bits* first = static_cast<Bits*>(out) + top * columns + left;
      cuda::Launch(GridOfPacks(cuda::DivideUp(count, Body::kCount)), stream,
                   Body{first, count, width, cuda::SmallDivisor(2 * width),
                        static_cast<int>(std::clamp(top - left, -kMost, kMost)),
                        cuda::IsAligned(first, cuda::kWidestAccess), constants[0], constants[1],
                        constants[2]});
    }
  }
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

// A block reads a square along its rows into shared memory, and writes it along its columns. It
// moves kCount elements at once, and both sides of the matrix are multiples of that.
template <class From, class To, unsigned kCount>
struct TransposeCast {
  static constexpr unsigned kSide = 64, kStride = kSide + 1;  // A column then spans all banks.
  static constexpr unsigned kPacksPerLine = kSide / kCount;
  static constexpr unsigned kLinesPerTurn = kThreads / kPacksPerLine;
  static constexpr unsigned kTurns = kSide / kLinesPerTurn;

  const From* x;
  To* out;
  size_t height, width;
  cuda::Divisor squares_across;

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    auto* square = reinterpret_cast<float*>(block.shared);
    const cuda::Divisor::Result place = squares_across.Divide(block.index);
    const size_t top = place.quotient * kSide, left = place.remainder * kSide;
    const unsigned rows = std::min<size_t>(height - top, +kSide);
    const unsigned columns = std::min<size_t>(width - left, +kSide);
    block.Phase([&](unsigned thread) {
      const unsigned row = thread / kPacksPerLine, column = thread % kPacksPerLine * kCount;
      if (column >= columns) return;
      using Pack = cuda::Pack<From, kCount>;
      Pack packs[kTurns] = {};
      size_t offset = (top + row) * width + left + column;
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kTurns; ++turn, offset += kLinesPerTurn * width) {
        if (row + turn * kLinesPerTurn >= rows) continue;
        packs[turn] = cuda::Load(reinterpret_cast<const Pack*>(x + offset));
      }
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kTurns; ++turn) {
        cuda::WidenPack(packs[turn], square + (row + turn * kLinesPerTurn) * kStride + column);
      }
    });
    block.EachThread([&](unsigned thread) {
      const unsigned column = thread / kPacksPerLine, row = thread % kPacksPerLine * kCount;
      if (row >= rows) return;
      size_t offset = (left + column) * height + top + row;
      ORTBOOST_DEVICE_UNROLL
      for (unsigned turn = 0; turn < kTurns; ++turn, offset += kLinesPerTurn * height) {
        float values[kCount];
        ORTBOOST_DEVICE_UNROLL
        for (unsigned i = 0; i < kCount; ++i) {
          values[i] = square[(row + i) * kStride + column + turn * kLinesPerTurn];
        }
        if (column + turn * kLinesPerTurn >= columns) continue;
        cuda::Store(cuda::NarrowPack<To, kCount>(values),
                    reinterpret_cast<cuda::Pack<To, kCount>*>(out + offset));
      }
    });
  }
};

template <class From, class To, unsigned kCount>
void LaunchTransposeInPacks(const TensorView& x, void* out, void* stream) {
  using Body = TransposeCast<From, To, kCount>;
  const size_t height = x.shape[0], width = x.shape[1];
  const size_t across = cuda::DivideUp(width, Body::kSide);
  cuda::Launch({across * cuda::DivideUp(height, Body::kSide), kThreads,
                Body::kSide * Body::kStride * sizeof(float)},
               stream,
               Body{static_cast<const From*>(x.data), static_cast<To*>(out), height, width,
                    cuda::Divisor(across)});
}

template <class From, class To>
void LaunchTranspose(const TensorView& x, void* out, void* stream) {
  constexpr unsigned kCount = cuda::kFullPack<float>;
  if (cuda::AllowFullPacks(x.data, out) && x.shape[0] % kCount == 0 && x.shape[1] % kCount == 0) {
    return LaunchTransposeInPacks<From, To, kCount>(x, out, stream);
  }
  LaunchTransposeInPacks<From, To, 1>(x, out, stream);
}

class TransposeCastKernel final : public CudaKernel {
 public:
  void Run(const RunContext& context, const CudaQueue& queue) const override {
    const TensorView x = context.Input(0);
    void* out = context.AllocateOutput(0, TransposedShape(x.shape));
    if (x.shape.ElementCount() == 0) return;
    if (x.type == DType::kFloat32) {
      return LaunchTranspose<float, cuda::Half>(x, out, queue.stream());
    }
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
