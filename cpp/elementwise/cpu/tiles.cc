#include "elementwise/cpu/tiles.h"

#include <algorithm>
#include <cstring>

#include "elementwise/cpu/machine.h"
#include "simd/convert.h"
#include "simd/scratch.h"
#include "simd/streaming.h"

namespace ortboost::elementwise {
namespace {

// Rows too short for the machine are gathered into tiles of this many elements, which stay in L1.
constexpr size_t kTileSize = 4 * kMaxChunkSize;

template <class T>
void CopyElements(const std::byte* source, size_t from_stride, std::byte* target, size_t to_stride,
                  size_t count) {
  const auto* from = reinterpret_cast<const T*>(source);
  auto* to = reinterpret_cast<T*>(target);
  if (from_stride == 0 && to_stride == 1) {
    std::fill_n(to, count, T{*from});
  } else if (from_stride == 1 && to_stride == 1 && count >= 8) {
    std::memcpy(to, from, count * sizeof(T));
  } else {
    for (size_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
  }
}

// Hands one tensor to the machine, tile by tile: in place where its elements are adjacent, and
// through a buffer where they are not.
class Feeder {
 public:
  void Start(Program::Tensor role, const StridedTensor& tensor, size_t position, bool stream) {
    data_ = tensor.data;
    element_size_ = role.element_size;
    is_output_ = role.IsOutput();
    stream_ = stream && is_output_;
    repeated_ = nullptr;
    cursor_.Seek(tensor.layout, position);
    const StridedLayout& layout = tensor.layout;
    is_cyclic_ = layout.rank() > 1 && layout[1].stride == 0 && layout[0].size < kTileSize &&
                 layout[0].size * layout[1].size >= 4 * kTileSize;
  }

  // How many elements Open can give without gathering them.
  size_t run() const {
    if (!is_cyclic_) return cursor_.run();
    return std::min(cursor_.run() + (cursor_.rows() - 1) * cursor_.width(), kTileSize);
  }

  // The operand for the next `count` elements. If they are fewer than a chunk, it is padded.
  Operand Open(size_t count, size_t chunk_size) {
    is_buffered_ = false;
    if (count <= run() && is_cyclic_) return {TakeCycles(count), element_size_, false};
    if (count <= run() && cursor_.stride() == 1 && count >= chunk_size) {
      return {Take(count), element_size_, stream_};
    }
    if (count <= run() && cursor_.stride() == 0) {
      const std::byte* element = Take(count);
      if (element != repeated_) Repeat(element, chunk_size);
      repeated_ = element;
      return {buffer_, 0, false};
    }
    is_buffered_ = true;
    repeated_ = nullptr;
    if (!is_output_) {
      if (count < chunk_size) Repeat(data_, chunk_size);
      Transfer(count);
    }
    return {buffer_, element_size_, false};
  }

  void Close(size_t count) {
    if (is_output_ && is_buffered_) Transfer(count);
  }

 private:
  std::byte* Take(size_t count) {
    std::byte* first = data_ + cursor_.offset() * element_size_;
    cursor_.Advance(count);
    return first;
  }

  // The buffer holds the row over and over, so it serves a tile that starts in any column.
  std::byte* TakeCycles(size_t count) {
    const size_t width = cursor_.width(), column = width - cursor_.run();
    const std::byte* row = data_ + (cursor_.offset() - column) * element_size_;
    if (row != repeated_) {
      const size_t total = (width + kTileSize) * element_size_;
      std::memcpy(buffer_, row, width * element_size_);
      for (size_t filled = width * element_size_; filled < total; filled *= 2) {
        std::memcpy(buffer_ + filled, buffer_, std::min(filled, total - filled));
      }
      repeated_ = row;
    }
    cursor_.AdvanceRows(count / width);
    const size_t rest = count % width, in_this_row = std::min(rest, cursor_.run());
    cursor_.Advance(in_this_row);
    cursor_.Advance(rest - in_this_row);
    return buffer_ + column * element_size_;
  }

  void Repeat(const std::byte* element, size_t count) {
    if (element_size_ == 4) return CopyElements<uint32_t>(element, 0, buffer_, 1, count);
    if (element_size_ == 2) return CopyElements<uint16_t>(element, 0, buffer_, 1, count);
    CopyElements<uint8_t>(element, 0, buffer_, 1, count);
  }

  // Gathers an input into the buffer, or scatters an output from it.
  void Transfer(size_t count) {
    if (element_size_ == 4) return TransferAs<uint32_t>(count);
    if (element_size_ == 2) return TransferAs<uint16_t>(count);
    TransferAs<uint8_t>(count);
  }

  template <class T>
  void TransferAs(size_t count) {
    const size_t stride = cursor_.stride(), row_bytes = cursor_.row_stride() * sizeof(T);
    for (size_t done = 0; done < count;) {
      const size_t length = std::min(count - done, cursor_.run());
      const size_t rows =
          length == cursor_.width() ? std::min(cursor_.rows(), (count - done) / length) : 1;
      std::byte* first = data_ + cursor_.offset() * sizeof(T);
      for (size_t row = 0; row < rows; ++row, done += length) {
        if (is_output_) {
          CopyElements<T>(buffer_ + done * sizeof(T), 1, first + row * row_bytes, stride, length);
        } else {
          CopyElements<T>(first + row * row_bytes, stride, buffer_ + done * sizeof(T), 1, length);
        }
      }
      rows > 1 ? cursor_.AdvanceRows(rows) : cursor_.Advance(length);
    }
  }

  alignas(64) std::byte buffer_[2 * kTileSize * sizeof(float)];
  std::byte* data_;
  const std::byte* repeated_;  // The element or row that the buffer is filled with, if any.
  uint32_t element_size_;
  bool is_output_;
  bool is_cyclic_;  // One short row is broadcast over many.
  bool is_buffered_;
  bool stream_;
  Cursor cursor_;
};

// 170 kB, of which a program touches only what it uses. That is more than some threads have for
// their whole stack, so each thread keeps one on the heap.
struct Workspace {
  alignas(64) uint32_t slots[kMaxSteps * kMaxChunkSize];
  Feeder feeders[kMaxInputs + kMaxOutputs];
};

void RunBlock(const Machine& machine, const Program& program, const StridedTensor* tensors,
              size_t begin, size_t end, bool stream) {
  const size_t chunk_size = machine.chunk_size;
  thread_local simd::Scratch scratch;
  Workspace& workspace = *scratch.Reserve<Workspace>(1);
  uint32_t* const slots = workspace.slots;
  Operand operands[kMaxOperands];
  for (size_t i = 0; i < program.slot_count; ++i) {
    operands[kFirstSlot + i] = {reinterpret_cast<std::byte*>(slots + i * chunk_size), 0, false};
  }
  for (const auto [operand, bits] : program.constants) {
    std::fill_n(slots + (operand - kFirstSlot) * chunk_size, chunk_size, bits);
  }

  const std::span feeders(workspace.feeders, program.tensors.size());
  for (size_t i = 0; i < feeders.size(); ++i) {
    feeders[i].Start(program.tensors[i], tensors[i], begin, stream);
  }
  for (size_t remaining = end - begin; remaining != 0;) {
    size_t count = remaining;
    for (const Feeder& feeder : feeders) count = std::min(count, feeder.run());
    // A short row that ends in part of a chunk wastes more than gathering costs.
    const bool has_partial_chunk = (count & (chunk_size - 1)) != 0;
    if (count < 2 * chunk_size && has_partial_chunk) count = std::min(remaining, kTileSize);

    for (size_t i = 0; i < feeders.size(); ++i) {
      operands[program.tensors[i].operand] = feeders[i].Open(count, chunk_size);
    }
    machine.execute(program, operands, std::max(count, chunk_size));
    for (Feeder& feeder : feeders) feeder.Close(count);
    remaining -= count;
  }
  if (stream) simd::FinishStreaming();
}

// Elements per task: some 20 microseconds of work, against the few that it takes to hand one over.
size_t BlockSize(const Program& program) {
  constexpr size_t kBudget = size_t{1} << 19, kCallCost = 16;
  size_t cost = 0;
  for (const Instruction& instruction : program.instructions) {
    cost += instruction.action == Action::kCall ? kCallCost : 1;
  }
  return std::max<size_t>(kBudget / cost / kTileSize, 1) * kTileSize;
}

}  // namespace

void RunProgram(const Program& program, const StridedTensor* tensors, size_t count,
                const Executor& executor) {
  const Machine machine = ActiveMachine();
  const bool stream = simd::ShouldStream(count * program.tensors.back().element_size);
  ParallelBlocks(executor, count, BlockSize(program), [&](size_t begin, size_t end) {
    RunBlock(machine, program, tensors, begin, end, stream);
  });
}

}  // namespace ortboost::elementwise
