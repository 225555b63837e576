// Broadcasting, resolved once per run into strides.
#pragma once

#include "core/arguments.h"
#include "core/host_device.h"
#include "core/tensor.h"

namespace ortboost {

// Grows `result` to its ONNX broadcast with `shape`, or throws.
void BroadcastInto(Shape& result, const Shape& shape);

// Where a tensor's elements lie as a loop visits the positions of a shape in row-major order.
// Axes of size 1 are dropped and contiguous ones merged, so a dense tensor has a single axis.
class StridedLayout {
 public:
  struct Axis {
    size_t size;
    size_t stride;  // In elements. 0 repeats one.
  };
  // Every axis at least doubles the number of positions.
  static constexpr size_t kMaxAxes = kMaxElementsLog2;

  // A tensor of `shape`, broadcast to `loop`, which is a valid output shape and not empty.
  void SetBroadcast(const Shape& shape, const Shape& loop);
  // The transpose of `loop`, of rank 4, by [0, 2, 1, 3].
  void SetMiddleTransposed(const Shape& loop);

  // At least one, innermost first.
  ORTBOOST_HOST_DEVICE size_t rank() const { return rank_; }
  ORTBOOST_HOST_DEVICE const Axis& operator[](size_t axis) const { return axes_[axis]; }

 private:
  void Clear();
  void AddOuterAxis(size_t size, size_t stride);

  size_t rank_;
  Axis axes_[kMaxAxes];
};

// Follows a StridedLayout without dividing.
class Cursor {
 public:
  ORTBOOST_HOST_DEVICE void Seek(const StridedLayout& layout, size_t position) {
    layout_ = &layout;
    offset_ = 0;
    for (size_t axis = 0; axis < layout.rank(); ++axis) {
      const auto [size, stride] = layout[axis];
      remaining_[axis] = size - position % size;
      offset_ += position % size * stride;
      position /= size;
    }
  }

  // The next run() elements lie stride() apart, from offset().
  ORTBOOST_HOST_DEVICE size_t offset() const { return offset_; }
  ORTBOOST_HOST_DEVICE size_t stride() const { return (*layout_)[0].stride; }
  ORTBOOST_HOST_DEVICE size_t run() const { return remaining_[0]; }

  // A row is the innermost axis. The next rows() of them, this one included, lie row_stride()
  // apart.
  ORTBOOST_HOST_DEVICE size_t width() const { return (*layout_)[0].size; }
  ORTBOOST_HOST_DEVICE size_t rows() const { return layout_->rank() > 1 ? remaining_[1] : 1; }
  ORTBOOST_HOST_DEVICE size_t row_stride() const {
    return layout_->rank() > 1 ? (*layout_)[1].stride : 0;
  }

  // `count` is at most run().
  ORTBOOST_HOST_DEVICE void Advance(size_t count) { Move(0, count); }
  // `count` is at most rows().
  ORTBOOST_HOST_DEVICE void AdvanceRows(size_t count) { Move(1, count); }

 private:
  ORTBOOST_HOST_DEVICE void Move(size_t axis, size_t count) {
    for (; axis < layout_->rank(); ++axis, count = 1) {
      const auto [size, stride] = (*layout_)[axis];
      offset_ += count * stride;
      remaining_[axis] -= count;
      if (remaining_[axis] != 0) return;
      offset_ -= size * stride;
      remaining_[axis] = size;
    }
  }

  const StridedLayout* layout_;
  size_t offset_;
  size_t remaining_[StridedLayout::kMaxAxes];
};

}  // namespace ortboost
