// How a kernel finds the elements of broadcast tensors.
//
// A kernel visits the positions of a loop shape in row-major order, in groups of adjacent positions
// that fill 16 bytes of its outputs. All its index arithmetic has 32 bits.
#pragma once

#include <functional>

#include "cuda/divisor.h"
#include "elementwise/passes.h"

namespace ortboost::elementwise {

// A loop shape, with the tensors that it visits.
struct Loop {
  struct Tensor {
    std::byte* data;
    DType type;
    std::vector<size_t> strides;  // In elements, for each axis of the loop. 0 repeats an element.
  };

  Shape shape;
  std::vector<Tensor> tensors;

  void AddInput(const TensorView& input);
  void AddOutput(void* data, DType type, bool transposes_middle);
};

// How the positions of one group lie in a tensor.
enum class Access : uint8_t {
  kAdjacent,   // Side by side and aligned, so that one instruction moves them.
  kRepeated,   // All on one element.
  kTwoValues,  // On one element and then on another, as when [C, 1, 1] is broadcast over 7 x 7.
  kOneByOne,   // In any other way.
};

// A tensor's offset grows by a fixed stride with each position, and makes an extra jump after each
// row, each plane, and so on. For a tensor of shape [3, 1] in a loop of shape [2, 3, 5]:
//
//   offset = position * 0  +  position / 5 * 1  +  position / 15 * -3
struct Jump {
  cuda::SmallDivisor period;
  uint32_t distance;  // A negative one wraps around.
};

// Adds the jump's part to the offsets of kCount positions that lie kStep apart.
template <unsigned kStep, unsigned kCount>
ORTBOOST_DEVICE void AddJump(Jump jump, uint32_t position, uint32_t (&offsets)[kCount]) {
  ORTBOOST_DEVICE_UNROLL
  for (unsigned i = 0; i < kCount; ++i) {
    offsets[i] += jump.period.Quotient(position + i * kStep) * jump.distance;
  }
}

struct Addressing {
  std::byte* data;
  uint32_t stride;
  uint32_t row_width;             // The period of its first jump.
  uint8_t first_jump, end_jumps;  // Its part of the kernel's jumps.
  Access access;
  uint8_t element_size;
  bool is_dense;  // Its groups are adjacent, and each offset is the position itself.
  // It has two values in a group, and the same offsets as the tensor before it, as the scale and
  // the shift of a channel have.
  bool is_twin;
  uint8_t first_row;  // Where the interpreter keeps an input in shared memory.

  // The offsets, in elements, of kCount positions that lie kStep apart.
  template <unsigned kStep, unsigned kCount>
  ORTBOOST_DEVICE void Offsets(const Jump* jumps, uint32_t position,
                               uint32_t (&offsets)[kCount]) const {
    ORTBOOST_DEVICE_UNROLL
    for (unsigned i = 0; i < kCount; ++i) offsets[i] = (position + i * kStep) * stride;
    ORTBOOST_DEVICE_ROLLED
    for (unsigned next = first_jump; next < end_jumps; ++next) {
      AddJump<kStep>(jumps[next], position, offsets);
    }
  }
};

// The tensors of one launch, in the loop's order.
struct AddressedLoop {
  uint32_t count;  // Of positions.
  std::vector<Addressing> tensors;
  std::vector<Jump> jumps;
};

struct LaunchLimits {
  // Well below 2^31, since a kernel also computes the offsets of positions just beyond its last.
  size_t elements = size_t{1} << 30;
  size_t jumps = 64;
};

// Calls `launch` for parts of the loop that cover it, each within the limits. Nearly every loop is
// one part. `group` is the number of positions that the kernel moves at once.
void ForEachLaunch(const Loop& loop, unsigned group,
                   const std::function<void(const AddressedLoop&)>& launch,
                   const LaunchLimits& limits = {});

}  // namespace ortboost::elementwise
