#include "elementwise/cuda/addressing.h"

#include "cuda/elements.h"

namespace ortboost::elementwise {
namespace {

std::vector<size_t> DenseStrides(const Shape& shape) {
  std::vector<size_t> strides(shape.size());
  size_t stride = 1;
  for (size_t axis = shape.size(); axis-- != 0; stride *= shape[axis]) strides[axis] = stride;
  return strides;
}

Access ChooseAccess(const Addressing& tensor, std::span<const Jump> jumps, unsigned group) {
  const bool groups_stay_in_rows = jumps.empty() || tensor.row_width % group == 0;
  if (tensor.stride == 0) {
    if (groups_stay_in_rows) return Access::kRepeated;
    return tensor.row_width > group ? Access::kTwoValues : Access::kOneByOne;
  }
  const size_t bytes = std::min<size_t>(group * tensor.element_size, cuda::kWidestAccess);
  const bool is_aligned =
      cuda::IsAligned(tensor.data, bytes) &&
      std::ranges::all_of(jumps, [&](const Jump& jump) { return jump.distance % group == 0; });
  return tensor.stride == 1 && groups_stay_in_rows && is_aligned ? Access::kAdjacent
                                                                 : Access::kOneByOne;
}

void AddTensor(const Loop::Tensor& tensor, const Shape& shape, unsigned group, AddressedLoop& to) {
  const size_t first_jump = to.jumps.size();
  Addressing addressing{};
  addressing.data = tensor.data;
  addressing.element_size = SizeOf(tensor.type);
  size_t period = 1;       // The positions in the axes so far.
  size_t next_stride = 0;  // The stride with which an axis would simply carry on from those.
  for (size_t axis = shape.size(); axis-- != 0;) {
    if (shape[axis] == 1) continue;
    const size_t stride = tensor.strides[axis];
    if (period == 1) {
      addressing.stride = stride;
    } else if (stride != next_stride) {
      if (to.jumps.size() == first_jump) addressing.row_width = period;
      to.jumps.push_back({cuda::SmallDivisor(period), static_cast<uint32_t>(stride - next_stride)});
    }
    period *= shape[axis];
    next_stride = stride * shape[axis];
  }
  addressing.first_jump = first_jump;
  addressing.end_jumps = to.jumps.size();
  addressing.access = ChooseAccess(addressing, std::span(to.jumps).subspan(first_jump), group);
  addressing.is_dense = addressing.access == Access::kAdjacent && to.jumps.size() == first_jump;
  to.tensors.push_back(addressing);
}

bool OffsetsFit(const Loop& loop, size_t limit) {
  return std::ranges::all_of(loop.tensors, [&](const Loop::Tensor& tensor) {
    size_t last = 0;
    for (size_t i = 0; i < loop.shape.size(); ++i) last += (loop.shape[i] - 1) * tensor.strides[i];
    return last < limit;
  });
}

// The axis along which some tensor reaches furthest.
size_t LongestAxis(const Loop& loop) {
  size_t longest = 0, longest_reach = 0;
  for (const Loop::Tensor& tensor : loop.tensors) {
    for (size_t axis = 0; axis < loop.shape.size(); ++axis) {
      const size_t reach = (loop.shape[axis] - 1) * tensor.strides[axis];
      if (reach <= longest_reach) continue;
      longest = axis;
      longest_reach = reach;
    }
  }
  return longest;
}

}  // namespace

void Loop::AddInput(const TensorView& input) {
  Shape padded = input.shape;
  padded.insert(padded.begin(), shape.size() - padded.size(), 1);
  std::vector<size_t> strides = DenseStrides(padded);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (padded[axis] == 1) strides[axis] = 0;
  }
  auto* data = static_cast<std::byte*>(const_cast<void*>(input.data));
  tensors.push_back({data, input.type, std::move(strides)});
}

void Loop::AddOutput(void* data, DType type, bool transposes_middle) {
  Shape stored = shape;
  if (transposes_middle) std::swap(stored[1], stored[2]);
  std::vector<size_t> strides = DenseStrides(stored);
  if (transposes_middle) std::swap(strides[1], strides[2]);
  tensors.push_back({static_cast<std::byte*>(data), type, std::move(strides)});
}

void ForEachLaunch(const Loop& loop, unsigned group,
                   const std::function<void(const AddressedLoop&)>& launch,
                   const LaunchLimits& limits) {
  // An output has an element for each position, so the positions fit if its offsets do.
  if (OffsetsFit(loop, limits.elements)) {
    AddressedLoop addressed{static_cast<uint32_t>(loop.shape.ElementCount()), {}, {}};
    for (const Loop::Tensor& tensor : loop.tensors) AddTensor(tensor, loop.shape, group, addressed);
    for (size_t i = 1; i < loop.tensors.size(); ++i) {
      const Loop::Tensor &tensor = loop.tensors[i], &before = loop.tensors[i - 1];
      addressed.tensors[i].is_twin = addressed.tensors[i].access == Access::kTwoValues &&
                                     tensor.type == before.type && tensor.strides == before.strides;
    }
    if (addressed.jumps.size() <= limits.jumps) return launch(addressed);
  }

  const size_t axis = LongestAxis(loop);
  const int64_t size = loop.shape[axis];
  // A power of two keeps the second part as well aligned as the first.
  const auto head = static_cast<int64_t>(std::bit_floor(static_cast<size_t>(size - 1)));
  Loop part = loop;
  part.shape[axis] = head;
  ForEachLaunch(part, group, launch, limits);
  part.shape[axis] = size - head;
  for (Loop::Tensor& tensor : part.tensors) {
    tensor.data += head * tensor.strides[axis] * SizeOf(tensor.type);
  }
  ForEachLaunch(part, group, launch, limits);
}

}  // namespace ortboost::elementwise
