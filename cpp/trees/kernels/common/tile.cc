#include "trees/kernels/common/tile.h"

#include "simd/config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/kernels/common/tile.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The vector form of KeyOf. Every key is then XORed with `flip`.
template <class D, class K>
HWY_INLINE auto KeysOf(D, hn::Vec<D> values, K nan_key, K flip) {
  const hn::RebindToSigned<D> di;
  const auto bits = hn::BitCast(di, values);
  const auto highest = hn::Set(di, kHighestKey<hn::TFromD<D>>);
  const auto keys = hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), highest));
  const auto is_nan = hn::RebindMask(di, hn::IsNaN(values));
  return hn::Xor(hn::IfThenElse(is_nan, hn::Set(di, nan_key), keys), hn::Set(di, flip));
}

template <class Real>
HWY_INLINE void StoreKeys(const Real* values, Key<Real> nan_key, Key<Real> flip, Key<Real>* out) {
  const hn::CappedTag<Real, kGroupRows> d;
  for (size_t i = 0; i < kGroupRows; i += hn::Lanes(d)) {
    hn::StoreU(KeysOf(d, hn::LoadU(d, values + i), nan_key, flip),
               hn::RebindToSigned<decltype(d)>(), out + i);
  }
}

// Transposes four adjacent features of a whole group of row-major float32, by 4 x 4 blocks of 128
// bits. `rows` points to the first column's feature in the group's first row. It writes the leading
// columns that are among the four, and returns their number.
HWY_INLINE size_t TransposeFour(const float* rows, ptrdiff_t stride,
                                std::span<const Column<float>> columns, int32_t flip,
                                int32_t* out) {
  const hn::FixedTag<float, 4> d4;
  const auto quad = [&](size_t row)
                        HWY_ATTR { return hn::LoadU(d4, rows + ptrdiff_t(row) * stride); };
  const hn::CappedTag<float, kGroupRows> d;
  const auto load = [&](size_t row) HWY_ATTR {
#if HWY_MAX_BYTES == 64
    const auto low = hn::InsertBlock<1>(hn::ResizeBitCast(d, quad(row)), quad(row + 4));
    return hn::InsertBlock<3>(hn::InsertBlock<2>(low, quad(row + 8)), quad(row + 12));
#elif HWY_MAX_BYTES == 32
    return hn::Combine(d, quad(row + 4), quad(row));
#else
    return quad(row);
#endif
  };
  const hn::Repartition<double, decltype(d)> pairs;
  size_t written = 0;
  for (size_t row = 0; row < kGroupRows; row += hn::Lanes(d)) {
    const auto r0 = load(row), r1 = load(row + 1), r2 = load(row + 2), r3 = load(row + 3);
    written = 0;
    const auto store = [&, first = columns[0].feature](size_t offset, auto values) HWY_ATTR {
      if (written == columns.size() || columns[written].feature != first + offset) return;
      hn::StoreU(KeysOf(d, hn::BitCast(d, values), columns[written].nan_key, flip),
                 hn::RebindToSigned<decltype(d)>(), out + written * kGroupRows + row);
      ++written;
    };
    const auto store_two = [&](size_t offset, auto upper_rows, auto lower_rows) HWY_ATTR {
      const auto a = hn::BitCast(pairs, upper_rows), b = hn::BitCast(pairs, lower_rows);
      store(offset, hn::InterleaveLower(pairs, a, b));
      store(offset + 1, hn::InterleaveUpper(pairs, a, b));
    };
    store_two(0, hn::InterleaveLower(d, r0, r1), hn::InterleaveLower(d, r2, r3));
    store_two(2, hn::InterleaveUpper(d, r0, r1), hn::InterleaveUpper(d, r2, r3));
  }
  return written;
}

template <class Real, class Value>
void FillGroup(const Value* rows, size_t count, const Matrix input,
               std::span<const Column<Real>> columns, Key<Real> flip, Key<Real>* out) {
  const ptrdiff_t row_stride = input.row_stride;
  for (size_t c = 0; c < columns.size(); ++c) {
    const auto [feature, nan_key] = columns[c];
    const Value* first = rows + feature * input.column_stride;
    if constexpr (std::is_same_v<Value, Real>) {
      if (count == kGroupRows && row_stride == 1) {
        StoreKeys(first, nan_key, flip, out + c * kGroupRows);
        continue;
      }
    }
    if constexpr (std::is_same_v<Value, float> && std::is_same_v<Real, float>) {
      if (count == kGroupRows && input.column_stride == 1 && feature + 4 <= input.columns) {
        c += TransposeFour(first, row_stride, columns.subspan(c), flip, out + c * kGroupRows) - 1;
        continue;
      }
    }
    for (size_t row = 0; row < kGroupRows; ++row) {
      const auto value = static_cast<Real>(first[ptrdiff_t(std::min(row, count - 1)) * row_stride]);
      out[c * kGroupRows + row] = KeyOf(value, nan_key) ^ flip;
    }
  }
}

template <class Real>
void Fill(const Matrix& input, std::span<const Column<Real>> columns, Key<Real>* tile,
          size_t group_stride, Key<Real> flip) {
  input.VisitAs<Real>([&](const auto* values) HWY_ATTR {
    for (size_t row = 0; row < input.rows; row += kGroupRows, tile += group_stride) {
      FillGroup<Real>(values + ptrdiff_t(row) * input.row_stride,
                      std::min(kGroupRows, input.rows - row), input, columns, flip, tile);
    }
  });
}

}  // namespace ortboost::trees::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortboost::trees {

template <class Real>
void FillTile(const Matrix& input, std::span<const Column<Real>> columns, Key<Real>* tile,
              size_t group_stride) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Fill<Real>)(input, columns, tile, group_stride, 0);
}

template <class Real>
void FillUnsignedTile(const Matrix& input, std::span<const Column<Real>> columns,
                      UnsignedKey<Real>* tile, size_t group_stride) {
  auto* keys = reinterpret_cast<Key<Real>*>(tile);
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Fill<Real>)(input, columns, keys, group_stride,
                                                kLowestKey<Real>);
}

template void FillTile(const Matrix&, std::span<const Column<float>>, int32_t*, size_t);
template void FillTile(const Matrix&, std::span<const Column<double>>, int64_t*, size_t);
template void FillUnsignedTile(const Matrix&, std::span<const Column<float>>, uint32_t*, size_t);
template void FillUnsignedTile(const Matrix&, std::span<const Column<double>>, uint64_t*, size_t);

}  // namespace ortboost::trees
#endif
