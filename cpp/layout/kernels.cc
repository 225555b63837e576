#include "layout/kernels.h"

#include "simd/config.h"

#include <algorithm>
#include <cstring>

#include "simd/convert.h"
#include "simd/scratch.h"
#include "simd/streaming.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layout/kernels.cc"
#include <hwy/foreach_target.h>

#include "simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortboost::layout::HWY_NAMESPACE {
namespace {
using namespace simd::HWY_NAMESPACE;

// Elements only move or change sign here, so they are handled as unsigned integers T.

// Writes `count` elements: those of `from` XOR `pattern`, or without kCopy the pattern alone.
template <bool kCopy, class T>
HWY_INLINE void WriteRun(const T* from, T pattern, size_t count, T* to, bool stream) {
  const hn::ScalableTag<T> tag;
  const auto patterns = hn::Set(tag, pattern);
  size_t i = 0;
  for (; stream && i < count && !CanStream(to + i); ++i)
    to[i] = kCopy ? from[i] ^ pattern : pattern;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    Write(kCopy ? hn::Xor(hn::LoadU(tag, from + i), patterns) : patterns, tag, to + i, stream);
  }
  for (; i < count; ++i) to[i] = kCopy ? from[i] ^ pattern : pattern;
}

// Mixing streamed and plain writes within a cache line is slow, so short runs stream only when
// they are whole lines.
HWY_INLINE bool SuitsStreaming(size_t run_bytes) {
  return run_bytes % 64 == 0 || run_bytes >= 4096;
}

template <class T>
void RotateAs(const T* x, size_t begin, size_t end, size_t half, Side side, T* out, bool stream) {
  constexpr T kSign = T{1} << (8 * sizeof(T) - 1);
  stream = stream && SuitsStreaming(half * sizeof(T));
  bool is_second = begin / half % 2 == 1;
  size_t count = half - begin % half;
  for (size_t i = begin; i < end; i += count, count = half, is_second = !is_second) {
    const T flip = is_second == (side == Side::kLeft) ? kSign : 0;
    WriteRun<true>(x + (is_second ? i - half : i + half), flip, HWY_MIN(count, end - i), out + i,
                   stream);
  }
}

void RotateBlock(const TensorView& x, size_t begin, size_t end, size_t half, Side side, void* out,
                 bool stream) {
  if (x.type == DType::kFloat32) {
    RotateAs(x.Elements<uint32_t>().data(), begin, end, half, side, static_cast<uint32_t*>(out),
             stream);
  } else {
    RotateAs(x.Elements<uint16_t>().data(), begin, end, half, side, static_cast<uint16_t*>(out),
             stream);
  }
}

template <class T>
void FillAs(const T* constants, size_t begin, size_t end, size_t columns, T* out, bool stream) {
  stream = stream && columns * sizeof(T) >= 4096;
  for (size_t row = begin / columns; row * columns < end; ++row) {
    const size_t start = row * columns;
    const size_t edges[] = {0, HWY_MIN(row, columns), HWY_MIN(row + 1, columns), columns};
    for (size_t part = 0; part < 3; ++part) {
      const size_t first = std::clamp(start + edges[part], begin, end);
      const size_t last = std::clamp(start + edges[part + 1], begin, end);
      WriteRun<false>(constants, constants[part], last - first, out + first, stream);
    }
  }
}

void FillBlock(const TensorView& constants, size_t begin, size_t end, size_t columns, void* out,
               bool stream) {
  if (constants.type == DType::kFloat32) {
    FillAs(constants.Elements<uint32_t>().data(), begin, end, columns, static_cast<uint32_t*>(out),
           stream);
  } else {
    FillAs(constants.Elements<uint16_t>().data(), begin, end, columns, static_cast<uint16_t*>(out),
           stream);
  }
}

void CopyHalves(const uint16_t* from, size_t count, uint16_t* to, bool stream) {
  WriteRun<true>(from, uint16_t{0}, count, to, stream);
}

// Interleaving rows i and i + 4 rotates the six bits of an element's position by one. Three rounds
// swap its row and its column.
HWY_INLINE void TransposeEightByEight(const uint16_t* from, size_t from_stride, uint16_t* to,
                                      size_t to_stride) {
  const hn::Full128<uint16_t> tag;
  hn::Vec128<uint16_t> rows[4][8];
  for (size_t i = 0; i < 8; ++i) rows[0][i] = hn::LoadU(tag, from + i * from_stride);
  for (size_t round = 0; round < 3; ++round) {
    for (size_t i = 0; i < 4; ++i) {
      rows[round + 1][2 * i] = hn::InterleaveLower(tag, rows[round][i], rows[round][i + 4]);
      rows[round + 1][2 * i + 1] = hn::InterleaveUpper(tag, rows[round][i], rows[round][i + 4]);
    }
  }
  for (size_t i = 0; i < 8; ++i) hn::StoreU(rows[3][i], tag, to + i * to_stride);
}

// The rows of both matrices lie `stride` apart. Both have room to round `rows` and `columns` up
// to 8.
void TransposeTile(const uint16_t* from, size_t rows, size_t columns, size_t stride, uint16_t* to) {
  for (size_t i = 0; i < rows; i += 8) {
    for (size_t j = 0; j < columns; j += 8) {
      TransposeEightByEight(from + i * stride + j, stride, to + j * stride + i, stride);
    }
  }
}

}  // namespace
}  // namespace ortboost::layout::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::layout {
namespace {

HWY_EXPORT(RotateBlock);
HWY_EXPORT(FillBlock);
HWY_EXPORT(CopyHalves);
HWY_EXPORT(TransposeTile);

constexpr size_t kBlockSize = 131072;
constexpr size_t kTileSide = 128;

// Transposes the tile whose corner is (top, left) in float16, with the cast on the way in or out.
void TransposeAndCastTile(const TensorView& x, size_t top, size_t left, void* out, bool stream) {
  const size_t height = x.shape[0], width = x.shape[1];
  const size_t rows = std::min(kTileSide, height - top),
               columns = std::min(kTileSide, width - left);
  const size_t size = SizeOf(x.type);
  const std::byte* corner = static_cast<const std::byte*>(x.data) + (top * width + left) * size;
  constexpr size_t kRowsAhead = 4;
  // The padding keeps a column out of a single cache set.
  constexpr size_t kStride = kTileSide + 32;
  // The two tiles take 80 kB, which is too much for a small thread's stack.
  thread_local simd::Scratch scratch;
  uint16_t* const tile = scratch.Reserve<uint16_t>(2 * kTileSide * kStride);
  uint16_t* const transposed = tile + kTileSide * kStride;
  for (size_t i = 0; i < rows; ++i) {
    const void* row = corner + i * width * size;
    // A tile's rows are too short for the processor to see a stream in them.
    for (size_t byte = 0; i + kRowsAhead < rows && byte < columns * size; byte += 64) {
      hwy::Prefetch(corner + (i + kRowsAhead) * width * size + byte);
    }
    if (x.type == DType::kFloat32) {
      simd::Narrow(static_cast<const float*>(row), columns, DType::kFloat16, tile + i * kStride,
                   false);
    } else {
      std::copy_n(static_cast<const uint16_t*>(row), columns, tile + i * kStride);
    }
  }
  HWY_DYNAMIC_DISPATCH(TransposeTile)(tile, rows, columns, kStride, transposed);
  for (size_t j = 0; j < columns; ++j) {
    const size_t at = (left + j) * height + top;
    if (x.type == DType::kFloat32) {
      HWY_DYNAMIC_DISPATCH(CopyHalves)(transposed + j * kStride, rows,
                                       static_cast<uint16_t*>(out) + at, stream);
    } else {
      simd::Widen(DType::kFloat16, transposed + j * kStride, rows, static_cast<float*>(out) + at,
                  stream);
    }
  }
  if (stream) simd::FinishStreaming();
}

}  // namespace

void Rotate(const TensorView& x, size_t half_width, Side side, void* out,
            const Executor& executor) {
  const size_t count = x.shape.ElementCount();
  const bool stream = simd::ShouldStream(count * SizeOf(x.type));
  ParallelBlocks(executor, count, kBlockSize, [&](size_t begin, size_t end) {
    HWY_DYNAMIC_DISPATCH(RotateBlock)(x, begin, end, half_width, side, out, stream);
    if (stream) simd::FinishStreaming();
  });
}

void FillTriangles(const Shape& shape, const TensorView& constants, void* out,
                   const Executor& executor) {
  const size_t count = shape.ElementCount();
  const bool stream = simd::ShouldStream(count * SizeOf(constants.type));
  ParallelBlocks(executor, count, kBlockSize, [&](size_t begin, size_t end) {
    HWY_DYNAMIC_DISPATCH(FillBlock)(constants, begin, end, shape[1], out, stream);
    if (stream) simd::FinishStreaming();
  });
}

void TransposeAndCast(const TensorView& x, void* out, const Executor& executor) {
  const size_t count = x.shape.ElementCount();
  if (count == 0) return;
  const size_t size = x.type == DType::kFloat32 ? sizeof(uint16_t) : sizeof(float);
  // A tile's rows must be whole cache lines of the output.
  const bool stream = simd::ShouldStream(count * size) && x.shape[0] * size % 64 == 0;
  const size_t down = hwy::DivCeil(x.shape[0], kTileSide),
               across = hwy::DivCeil(x.shape[1], kTileSide);
  const size_t tiles_per_block = kBlockSize / hwy::DivCeil(count, down * across) / 2;
  ParallelBlocks(executor, down * across, tiles_per_block, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      TransposeAndCastTile(x, i / across * kTileSide, i % across * kTileSide, out, stream);
    }
  });
}

}  // namespace ortboost::layout
#endif
