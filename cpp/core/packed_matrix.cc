#include "core/packed_matrix.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"

namespace ortboost {
namespace {

struct Header {
  uint32_t marker;
  uint32_t rank;
  int64_t dimensions[4];
  uint32_t count;
  uint32_t type;
};

constexpr uint32_t kMarker = 0xAAAAAAAA;
constexpr size_t kHeaderWords = 12, kPaddingWords = 44;
static_assert(sizeof(Header) == kHeaderWords * sizeof(uint32_t));

template <class Word>
Packed<Word> ViewOf(const Shape& shape, size_t count, Word* words) {
  return {shape, {words + kHeaderWords, count}, {words + kHeaderWords + count, count}};
}

void RequireIncreasing(std::span<const uint32_t> positions, size_t limit) {
  // Without an early exit the loop is vectorised.
  uint32_t faults = 0;
  for (size_t i = 1; i < positions.size(); ++i) faults |= positions[i - 1] >= positions[i];
  if (faults) {
    const auto fault = std::ranges::adjacent_find(positions, std::greater_equal());
    Fail("the packed positions must increase, but ", fault[1], " follows ", fault[0]);
  }
  if (positions.empty()) return;
  Require(positions.back() < limit, "the packed positions must be below ", limit,
          ", the matrix's size, but one is ", positions.back());
}

}  // namespace

void RequirePackable(const Shape& shape) {
  Require(shape.size() == 2, "the matrix must have rank 2, but its shape is ", shape);
  Require(shape[0] >= 0 && shape[1] >= 0,
          "the matrix must not have a negative dimension, but its shape is ", shape);
  constexpr int64_t kLimit = int64_t{1} << 32;
  Require(shape[0] <= kLimit / std::max<int64_t>(shape[1], 1) && shape[1] <= kLimit,
          "32-bit positions reach at most 2^32 elements, but the matrix's shape is ", shape);
}

Shape PackedShape(size_t count) {
  Require(count <= UINT32_MAX, "at most 2^32 - 1 elements can be stored, not ", count);
  return {static_cast<int64_t>(kHeaderWords + 2 * count + kPaddingWords)};
}

PackedMatrix DecodePacked(const TensorView& tensor) {
  Require(tensor.shape.size() == 1 && tensor.shape[0] >= PackedShape(0)[0],
          "a packed tensor must have rank 1 and at least 56 elements, but its shape is ",
          tensor.shape);
  Header header{};
  std::memcpy(&header, tensor.data, sizeof(header));
  Require(header.marker == kMarker, "a packed tensor must start with the marker 0xaaaaaaaa, not 0x",
          std::hex, header.marker);
  Require(header.rank == 2, "the packed matrix must have rank 2, not ", header.rank);
  Require(header.type == static_cast<uint32_t>(DType::kFloat32),
          "the packed values must have the ONNX type 1 (float32), not ", header.type);
  const Shape shape{header.dimensions[0], header.dimensions[1]};
  RequirePackable(shape);
  const int64_t length = PackedShape(header.count)[0];
  Require(tensor.shape[0] == length, "a packed tensor with the count ", header.count,
          " must have the length ", length, ", not ", tensor.shape[0]);
  PackedMatrix matrix = ViewOf(shape, header.count, static_cast<const uint32_t*>(tensor.data));
  RequireIncreasing(matrix.positions, shape.ElementCount());
  return matrix;
}

Packed<uint32_t> StartPacked(const Shape& shape, size_t count, void* tensor) {
  const Header header{kMarker,
                      2,
                      {shape[0], shape[1]},
                      static_cast<uint32_t>(count),
                      static_cast<uint32_t>(DType::kFloat32)};
  std::memcpy(tensor, &header, sizeof(header));
  Packed<uint32_t> packed = ViewOf(shape, count, static_cast<uint32_t*>(tensor));
  std::fill_n(packed.values.data() + count, kPaddingWords, 0);
  return packed;
}

}  // namespace ortboost
