#include "core/broadcast.h"

#include "core/error.h"

namespace ortboost {

void BroadcastInto(Shape& result, const Shape& shape) {
  const size_t common = std::min(result.size(), shape.size());
  for (size_t i = 1; i <= common; ++i) {
    const int64_t a = result[result.size() - i], b = shape[shape.size() - i];
    Require(a == b || a == 1 || b == 1, "the shapes ", result, " and ", shape,
            " do not broadcast: ", a, " and ", b, " must be equal, or one of them 1");
  }
  result.insert(result.begin(), shape.size() - common, 1);
  for (size_t i = 1; i <= shape.size(); ++i) {
    if (shape[shape.size() - i] != 1) result[result.size() - i] = shape[shape.size() - i];
  }
}

void StridedLayout::SetBroadcast(const Shape& shape, const Shape& loop) {
  Clear();
  size_t stride = 1;
  for (size_t i = 1; i <= loop.size(); ++i) {
    const size_t size = i <= shape.size() ? shape[shape.size() - i] : 1;
    AddOuterAxis(loop[loop.size() - i], size == 1 ? 0 : stride);
    stride *= size;
  }
}

void StridedLayout::SetMiddleTransposed(const Shape& loop) {
  const size_t a = loop[0], b = loop[1], c = loop[2], d = loop[3];
  Clear();
  AddOuterAxis(d, 1);
  AddOuterAxis(c, b * d);
  AddOuterAxis(b, d);
  AddOuterAxis(a, b * c * d);
}

void StridedLayout::Clear() {
  rank_ = 1;
  axes_[0] = {1, 1};
}

void StridedLayout::AddOuterAxis(size_t size, size_t stride) {
  if (size == 1) return;
  Axis& last = axes_[rank_ - 1];
  if (last.size == 1) {
    last = {size, stride};
  } else if (stride == last.size * last.stride) {
    last.size *= size;
  } else {
    axes_[rank_++] = {size, stride};
  }
}

}  // namespace ortboost
