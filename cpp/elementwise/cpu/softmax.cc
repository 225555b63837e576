#include "elementwise/cpu/softmax.h"

#include "simd/config.h"

#include "core/error.h"
#include "simd/convert.h"
#include "simd/streaming.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/cpu/softmax.cc"
#include <hwy/foreach_target.h>

#include "elementwise/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::elementwise::HWY_NAMESPACE {
namespace {

// A NaN may be missed here, but it reaches the sum.
HWY_INLINE Floats Largest(const float* x, size_t count) {
  const Floats lowest = hn::Neg(hn::Inf(kFloats));
  Floats even = lowest, odd = lowest;
  size_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = hn::Max(even, LoadFloats(x + i));
    odd = hn::Max(odd, LoadFloats(x + i + kLanes));
  }
  for (; i < count; i += kLanes)
    even = hn::Max(even, hn::LoadNOr(lowest, kFloats, x + i, count - i));
  return hn::MaxOfLanes(kFloats, hn::Max(even, odd));
}

// Writes exp(x - largest), and returns its sum.
HWY_INLINE float WeighSpan(const float* x, size_t count, Floats largest, float* out) {
  Floats sum = hn::Zero(kFloats);
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Floats value = LoadFloats(x + i);
    const Floats weight = ExpOfNegative(hn::Sub(value, largest));
    sum = hn::Add(sum, weight);
    hn::StoreU(weight, kFloats, out + i);
  }
  if (i < count) {
    const Floats value = hn::LoadNOr(hn::Neg(hn::Inf(kFloats)), kFloats, x + i, count - i);
    const Floats weight = ExpOfNegative(hn::Sub(value, largest));
    sum = hn::Add(sum, weight);
    hn::StoreN(weight, kFloats, out + i, count - i);
  }
  return hn::ReduceSum(kFloats, sum);
}

void MulSoftmaxRows(const float* x, size_t count, size_t width, float* out) {
  // Short spans, summed in float64, keep the error independent of the width.
  constexpr size_t kSpan = 32 * kLanes;
  for (const float* end = x + count; x != end; x += width, out += width) {
    const Floats largest = Largest(x, width);
    double sum = 0;
    for (size_t i = 0; i < width; i += kSpan) {
      sum += WeighSpan(x + i, HWY_MIN(kSpan, width - i), largest, out + i);
    }
    const Floats scale = Splat(static_cast<float>(1 / sum));
    size_t i = 0;
    for (; i + kLanes <= width; i += kLanes) {
      hn::StoreU(hn::Mul(LoadFloats(x + i), hn::Mul(LoadFloats(out + i), scale)), kFloats, out + i);
    }
    for (; i < width; ++i) out[i] = x[i] * (out[i] * hn::GetLane(scale));
  }
}

}  // namespace
}  // namespace ortboost::elementwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::elementwise {
namespace {

HWY_EXPORT(MulSoftmaxRows);

// About `target` elements, in whole rows.
size_t WholeRows(size_t target, size_t width) {
  return std::max<size_t>(target / width, 1) * width;
}

class MulSoftmaxKernel final : public Kernel {
 public:
  void Run(const RunContext& context) const override {
    const TensorView x = context.Input(0);
    Require(!x.shape.empty(), "the input must have an axis for the softmax, but it is a scalar");
    void* out = context.AllocateOutput(0, x.shape);
    const size_t count = x.shape.ElementCount();
    if (count == 0) return;
    ParallelBlocks(context, count, WholeRows(kBlockSize, x.shape.back()),
                   [&](size_t begin, size_t end) { RunBlock(x, begin, end, out); });
  }

 private:
  static constexpr size_t kBlockSize = 32768, kTileSize = 2048;

  static void RunBlock(const TensorView& x, size_t begin, size_t end, void* out) {
    const size_t width = x.shape.back(), size = SizeOf(x.type);
    if (x.type == DType::kFloat32) {
      return HWY_DYNAMIC_DISPATCH(MulSoftmaxRows)(static_cast<const float*>(x.data) + begin,
                                                  end - begin, width,
                                                  static_cast<float*>(out) + begin);
    }
    const bool stream = simd::ShouldStream(x.shape.ElementCount() * size);
    const size_t tile = std::min(WholeRows(kTileSize, width), end - begin);
    const auto scratch = std::make_unique_for_overwrite<float[]>(2 * tile);
    float* const widened = scratch.get();
    float* const result = widened + tile;
    for (size_t i = begin; i < end; i += tile) {
      const size_t count = std::min(tile, end - i);
      simd::Widen(x.type, static_cast<const std::byte*>(x.data) + i * size, count, widened);
      HWY_DYNAMIC_DISPATCH(MulSoftmaxRows)(widened, count, width, result);
      simd::Narrow(result, count, x.type, static_cast<std::byte*>(out) + i * size, stream);
    }
    if (stream) simd::FinishStreaming();
  }
};

}  // namespace

std::unique_ptr<Kernel> MakeMulSoftmaxKernel() { return std::make_unique<MulSoftmaxKernel>(); }

}  // namespace ortboost::elementwise
#endif
