#include "trees/tile.h"

#include "simd/config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trees/tile.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortboost::trees::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The vector form of KeyOf.
template <class D>
HWY_INLINE auto KeysOf(D, hn::Vec<D> values, Key<hn::TFromD<D>> nan_key) {
  const hn::RebindToSigned<D> di;
  const auto bits = hn::BitCast(di, values);
  const auto highest = hn::Set(di, kHighestKey<hn::TFromD<D>>);
  const auto keys = hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), highest));
  return hn::IfThenElse(hn::RebindMask(di, hn::IsNaN(values)), hn::Set(di, nan_key), keys);
}

template <class Real>
HWY_INLINE void StoreKeys(const Real* values, Key<Real> nan_key, Key<Real>* out) {
  const hn::CappedTag<Real, kGroupRows> d;
  for (size_t i = 0; i < kGroupRows; i += hn::Lanes(d)) {
    hn::StoreU(KeysOf(d, hn::LoadU(d, values + i), nan_key), hn::RebindToSigned<decltype(d)>(),
               out + i);
  }
}

// Four adjacent features of a whole group of row-major float32, by 4 x 4 transposes in each
// 128-bit block. `rows` points to the first of them in the group's first row.
HWY_INLINE void TransposeFour(const float* rows, ptrdiff_t stride, const Column<float>* columns,
                              int32_t* out) {
  const hn::CappedTag<float, 8> d;
  const hn::Repartition<double, decltype(d)> pairs;
  const auto load = [&](ptrdiff_t row) HWY_ATTR {
    const hn::Full128<float> d4;
#if HWY_MAX_BYTES >= 32
    return hn::Combine(d, hn::LoadU(d4, rows + (row + 4) * stride),
                       hn::LoadU(d4, rows + row * stride));
#else
    return hn::LoadU(d4, rows + row * stride);
#endif
  };
  for (ptrdiff_t row = 0; row < ptrdiff_t{kGroupRows}; row += ptrdiff_t(hn::Lanes(d))) {
    const auto r0 = load(row), r1 = load(row + 1), r2 = load(row + 2), r3 = load(row + 3);
    const auto store_two = [&](size_t column, auto upper_rows, auto lower_rows) HWY_ATTR {
      const auto a = hn::BitCast(pairs, upper_rows), b = hn::BitCast(pairs, lower_rows);
      const auto store = [&](size_t c, auto values) HWY_ATTR {
        hn::StoreU(KeysOf(d, hn::BitCast(d, values), columns[c].nan_key),
                   hn::RebindToSigned<decltype(d)>(), out + c * kGroupRows + row);
      };
      store(column, hn::InterleaveLower(pairs, a, b));
      store(column + 1, hn::InterleaveUpper(pairs, a, b));
    };
    store_two(0, hn::InterleaveLower(d, r0, r1), hn::InterleaveLower(d, r2, r3));
    store_two(2, hn::InterleaveUpper(d, r0, r1), hn::InterleaveUpper(d, r2, r3));
  }
}

template <class Real, class Value>
void FillGroup(const Value* rows, size_t count, const Matrix& input,
               std::span<const Column<Real>> columns, Key<Real>* out) {
  const ptrdiff_t row_stride = input.row_stride;
  for (size_t c = 0; c < columns.size(); ++c) {
    const Value* first = rows + columns[c].feature * input.column_stride;
    if constexpr (std::is_same_v<Value, Real>) {
      if (count == kGroupRows && row_stride == 1) {
        StoreKeys(first, columns[c].nan_key, out + c * kGroupRows);
        continue;
      }
    }
    if constexpr (std::is_same_v<Value, float> && std::is_same_v<Real, float>) {
      const auto follows = [&](size_t i) {
        return columns[c + i].feature == columns[c].feature + i;
      };
      if (count == kGroupRows && input.column_stride == 1 && c + 4 <= columns.size() &&
          follows(1) && follows(2) && follows(3)) {
        TransposeFour(first, row_stride, &columns[c], out + c * kGroupRows);
        c += 3;
        continue;
      }
    }
    for (size_t row = 0; row < kGroupRows; ++row) {
      const auto value = static_cast<Real>(first[ptrdiff_t(std::min(row, count - 1)) * row_stride]);
      out[c * kGroupRows + row] = KeyOf(value, columns[c].nan_key);
    }
  }
}

template <class K>
void FlipSigns(K* keys, size_t count) {
  const hn::CappedTag<K, kGroupRows> d;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    hn::StoreU(hn::Xor(hn::LoadU(d, keys + i), hn::Set(d, hwy::LimitsMin<K>())), d, keys + i);
  }
}

template <class Real>
void Fill(const Matrix& input, std::span<const Column<Real>> columns, Key<Real>* tile,
          size_t group_stride, bool as_unsigned) {
  input.VisitAs<Real>([&](const auto* values) HWY_ATTR {
    for (size_t row = 0; row < input.rows; row += kGroupRows, tile += group_stride) {
      FillGroup<Real>(values + ptrdiff_t(row) * input.row_stride,
                      std::min(kGroupRows, input.rows - row), input, columns, tile);
      if (as_unsigned) FlipSigns(tile, columns.size() * kGroupRows);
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
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Fill<Real>)(input, columns, tile, group_stride, false);
}

template <class Real>
void FillUnsignedTile(const Matrix& input, std::span<const Column<Real>> columns,
                      UnsignedKey<Real>* tile, size_t group_stride) {
  auto* keys = reinterpret_cast<Key<Real>*>(tile);
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Fill<Real>)(input, columns, keys, group_stride, true);
}

template void FillTile(const Matrix&, std::span<const Column<float>>, int32_t*, size_t);
template void FillTile(const Matrix&, std::span<const Column<double>>, int64_t*, size_t);
template void FillUnsignedTile(const Matrix&, std::span<const Column<float>>, uint32_t*, size_t);
template void FillUnsignedTile(const Matrix&, std::span<const Column<double>>, uint64_t*, size_t);

}  // namespace ortboost::trees
#endif
