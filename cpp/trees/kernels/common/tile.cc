#include "trees/kernels/common/tile.h"

#include <array>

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

// The first cell of each row of a group. The last row stands in for those that are missing.
template <class Value>
using GroupRows = std::array<const Value*, kGroupRows>;

// Converts one column of a group. `cell(row)` gives its values.
template <class Real, class Cell>
HWY_INLINE void FillColumn(Cell cell, Key<Real> nan_key, Key<Real> flip, Key<Real>* out) {
  const hn::CappedTag<Real, kGroupRows> d;
  HWY_ALIGN Real values[kGroupRows];
  for (size_t row = 0; row < kGroupRows; ++row) values[row] = static_cast<Real>(cell(row));
  for (size_t row = 0; row < kGroupRows; row += hn::Lanes(d)) {
    hn::StoreU(KeysOf(d, hn::Load(d, values + row), nan_key, flip),
               hn::RebindToSigned<decltype(d)>(), out + row);
  }
}

// The values in a block of 128 bits: four float32 or two float64.
template <class Real>
inline constexpr size_t kBlockValues = 16 / sizeof(Real);

template <class Real, class Value>
HWY_INLINE auto LoadBlock(const Value* cells) {
  const hn::Full128<Real> d;
  if constexpr (std::is_same_v<Value, Real>) {
    return hn::LoadU(d, cells);
  } else if constexpr (std::is_same_v<Value, double> && HWY_MAX_BYTES >= 32) {
    return hn::DemoteTo(d, hn::LoadU(hn::Rebind<double, decltype(d)>(), cells));
  } else {
    HWY_ALIGN Real values[kBlockValues<Real>];
    for (size_t i = 0; i < kBlockValues<Real>; ++i) values[i] = static_cast<Real>(cells[i]);
    return hn::Load(d, values);
  }
}

// Converts a block of adjacent features for a group whose rows are contiguous. The block starts at
// the first column's feature. This writes the leading columns that lie in it, and returns their
// number. With float32 and 256 bits, four vectors are loaded and transposed like this:
//
//   row 0: a b c d | row 4: a b c d          a of rows 0 1 2 3 | 4 5 6 7
//   row 1: a b c d | row 5: a b c d    ->    b of rows 0 1 2 3 | 4 5 6 7
//   ...                                      ...
template <class Real, class Value>
HWY_INLINE size_t FillAdjacentColumns(const GroupRows<Value>& rows,
                                      std::span<const Column<Real>> columns, Key<Real> flip,
                                      Key<Real>* out) {
  constexpr size_t kSide = kBlockValues<Real>;
  const hn::CappedTag<Real, kGroupRows> d;
  const size_t first = columns[0].feature;
  const auto load = [&](size_t row) HWY_ATTR {
    const auto block = [&](size_t i)
                           HWY_ATTR { return LoadBlock<Real>(rows[row + i * kSide] + first); };
#if HWY_MAX_BYTES == 64
    const auto low = hn::InsertBlock<1>(hn::ResizeBitCast(d, block(0)), block(1));
    return hn::InsertBlock<3>(hn::InsertBlock<2>(low, block(2)), block(3));
#elif HWY_MAX_BYTES == 32
    return hn::Combine(d, block(1), block(0));
#else
    return block(0);
#endif
  };
  constexpr size_t kLanes = hn::MaxLanes(d), kVectors = kGroupRows / kLanes;
  hn::Vec<decltype(d)> values[kSide][kVectors];
  for (size_t i = 0; i < kVectors; ++i) {
    const auto keep_two = [&](size_t offset, auto upper_rows, auto lower_rows) HWY_ATTR {
      const hn::Repartition<double, decltype(d)> halves;
      const auto a = hn::BitCast(halves, upper_rows), b = hn::BitCast(halves, lower_rows);
      values[offset][i] = hn::BitCast(d, hn::InterleaveLower(halves, a, b));
      values[offset + 1][i] = hn::BitCast(d, hn::InterleaveUpper(halves, a, b));
    };
    const size_t row = i * kLanes;
    const auto r0 = load(row), r1 = load(row + 1);
    if constexpr (kSide == 2) {
      keep_two(0, r0, r1);
    } else {
      const auto r2 = load(row + 2), r3 = load(row + 3);
      keep_two(0, hn::InterleaveLower(d, r0, r1), hn::InterleaveLower(d, r2, r3));
      keep_two(2, hn::InterleaveUpper(d, r0, r1), hn::InterleaveUpper(d, r2, r3));
    }
  }

  size_t written = 0;
  ORTBOOST_UNROLL(4)
  for (size_t offset = 0; offset < kSide; ++offset) {
    if (written == columns.size() || columns[written].feature != first + offset) continue;
    const Key<Real> nan_key = columns[written].nan_key;
    for (size_t i = 0; i < kVectors; ++i) {
      hn::StoreU(KeysOf(d, values[offset][i], nan_key, flip), hn::RebindToSigned<decltype(d)>(),
                 out + written * kGroupRows + i * kLanes);
    }
    ++written;
  }
  return written;
}

template <class Real, class Value>
void FillGroup(const Value* first_row, size_t count, const Matrix input,
               std::span<const Column<Real>> columns, Key<Real> flip, Key<Real>* out) {
  GroupRows<Value> rows;
  for (size_t row = 0; row < kGroupRows; ++row) {
    rows[row] = first_row + ptrdiff_t(std::min(row, count - 1)) * input.row_stride;
  }
  for (size_t c = 0; c < columns.size();) {
    const auto [feature, nan_key] = columns[c];
    const ptrdiff_t offset = feature * input.column_stride;
    Key<Real>* keys = out + c * kGroupRows;
    if (input.column_stride == 1 && feature + kBlockValues<Real> <= input.columns) {
      c += FillAdjacentColumns<Real>(rows, columns.subspan(c), flip, keys);
      continue;
    }
    if (input.row_stride == 1 && count == kGroupRows) {
      FillColumn<Real>([&](size_t row) { return first_row[offset + ptrdiff_t(row)]; }, nan_key,
                       flip, keys);
    } else {
      FillColumn<Real>([&](size_t row) { return rows[row][offset]; }, nan_key, flip, keys);
    }
    ++c;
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
