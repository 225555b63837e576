// A sparse matrix packed into a float32 tensor. docs/reference/sparse-format.md specifies the
// bytes.
#pragma once

#include "core/tensor.h"

namespace ortboost {

// A view of a packed tensor. Values are bits, since they must not pass through arithmetic.
template <class Word>
struct Packed {
  Shape shape;
  std::span<Word> positions;  // Row-major and strictly increasing.
  std::span<Word> values;
};

using PackedMatrix = Packed<const uint32_t>;

// Throws unless all of the tensor is valid.
PackedMatrix DecodePacked(const TensorView& tensor);

// Throws unless a dense tensor of this shape can be packed.
void RequirePackable(const Shape& shape);

// The shape of the packed tensor that stores `count` elements.
Shape PackedShape(size_t count);

// Writes all of a packed tensor but its positions and values, and returns where those go.
Packed<uint32_t> StartPacked(const Shape& shape, size_t count, void* tensor);

}  // namespace ortboost
