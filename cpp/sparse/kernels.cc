#include "sparse/kernels.h"

#include "simd/config.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sparse/kernels.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::sparse::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

// Marks the elements to store, a bit each, and counts them. The test is on bits, so that denormals
// are kept whatever the floating-point mode.
size_t MarkStored(const uint32_t* dense, size_t count, uint64_t* marks) {
  const hn::ScalableTag<uint32_t> tag;
  size_t stored = 0;
  for (size_t start = 0; start < count; start += 64) {
    const uint32_t* group = dense + start;
    uint64_t bits = 0;
    if (count - start >= 64) {
      for (size_t i = 0; i < 64; i += hn::Lanes(tag)) {
        const auto magnitude = hn::ShiftLeft<1>(hn::LoadU(tag, group + i));
        bits |= hn::BitsFromMask(tag, hn::Ne(magnitude, hn::Zero(tag))) << i;
      }
    } else {
      for (size_t i = 0; i < count - start; ++i) bits |= uint64_t{group[i] << 1 != 0} << i;
    }
    marks[start / 64] = bits;
    stored += hwy::PopCount(bits);
  }
  return stored;
}

void CopyMarked(const uint32_t* dense, size_t begin, size_t end, const uint64_t* marks,
                uint32_t* positions, uint32_t* values) {
  for (size_t start = begin; start < end; start += 64) {
    for (uint64_t bits = marks[start / 64]; bits != 0; bits &= bits - 1) {
      const size_t position = start + hwy::Num0BitsBelowLS1Bit_Nonzero64(bits);
      *positions++ = position;
      *values++ = dense[position];
    }
  }
}

}  // namespace
}  // namespace ortboost::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::sparse {

HWY_EXPORT(MarkStored);
HWY_EXPORT(CopyMarked);

void Pack(const TensorView& dense, const RunContext& context) {
  constexpr size_t kBlockSize = 65536;
  RequirePackable(dense.shape);
  const std::span elements = dense.Elements<uint32_t>();
  // The marks spare the second pass the zeros, and fix what it copies to what was counted.
  std::vector<uint64_t> marks(hwy::DivCeil(elements.size(), 64));
  std::vector<size_t> starts(hwy::DivCeil(elements.size(), kBlockSize) + 1);
  ParallelBlocks(context, elements.size(), kBlockSize, [&](size_t begin, size_t end) {
    starts[begin / kBlockSize + 1] =
        HWY_DYNAMIC_DISPATCH(MarkStored)(&elements[begin], end - begin, &marks[begin / 64]);
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const size_t count = starts.back();
  const auto packed =
      StartPacked(dense.shape, count, context.AllocateOutput(0, PackedShape(count)));
  ParallelBlocks(context, elements.size(), kBlockSize, [&](size_t begin, size_t end) {
    const size_t start = starts[begin / kBlockSize];
    HWY_DYNAMIC_DISPATCH(CopyMarked)(elements.data(), begin, end, marks.data(),
                                     packed.positions.data() + start, packed.values.data() + start);
  });
}

void Unpack(const PackedMatrix& matrix, size_t begin, size_t end, float absent, float* out) {
  std::fill_n(out, end - begin, absent);
  const std::span positions = matrix.positions;
  size_t i = std::lower_bound(positions.begin(), positions.end(), begin) - positions.begin();
  for (; i < positions.size() && positions[i] < end; ++i) {
    std::memcpy(out + (positions[i] - begin), &matrix.values[i], sizeof(float));
  }
}

}  // namespace ortboost::sparse
#endif
