// The one GPU kernel of every formula. A block first fetches a tile of each input into shared
// memory, already broadcast, with all its loads in flight at once. Then each thread runs the
// program on two quads at a time, and writes the results straight to the outputs.
#pragma once

#include <algorithm>
#include <limits>

#include "cuda/divisor.h"
#include "cuda/elements.h"
#include "elementwise/cuda/program.h"
#include "elementwise/formulas.h"

namespace ortboost::elementwise {

// Too long to repeat for each lane.
ORTBOOST_DEVICE_CALL float EvaluateLong(Opcode opcode, float x, float y) {
  if (opcode == Opcode::kPow) return Evaluate(Opcode::kPow, x, y);
  return opcode == Opcode::kSin ? Evaluate(Opcode::kSin, x) : Evaluate(Opcode::kCos, x);
}

struct CudaMap {
  static constexpr unsigned kQuads = 2, kLanes = kQuads * cuda::kQuad;
  static constexpr size_t kMaxAxes = 128;

  struct Axis {
    cuda::Divisor size;
    size_t stride;
  };

  // How positions are taken together: 16 bytes of an input, or a quad of an output.
  enum Access : uint8_t { kOneByOne, kAdjacent, kRepeated };

  struct Tensor {
    void* data;
    DType type;
    uint32_t staged;                // Where an input's tile starts in shared memory.
    uint8_t first_axis, last_axis;  // Innermost and outermost.
    Access access;
  };

  size_t count;
  unsigned tile_size;  // A multiple of kLanes times the threads.
  unsigned slots;      // Where they start in shared memory.
  unsigned input_count, instruction_count;
  Tensor inputs[kMaxInputs], outputs[kMaxOutputs];
  CudaInstruction instructions[kMaxCudaInstructions];
  float constants[kMaxSteps];
  Axis axes[kMaxAxes];

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    const size_t start = block.index * tile_size;
    const auto size = static_cast<unsigned>(std::min<size_t>(tile_size, count - start));
    block.Phase([&](unsigned thread) {
      for (unsigned i = 0; i < input_count; ++i) {
        const size_t bytes = SizeOf(inputs[i].type);
        if (bytes == 4) Stage<uint32_t>(inputs[i], start, size, block, thread);
        if (bytes == 2) Stage<uint16_t>(inputs[i], start, size, block, thread);
        if (bytes == 1) Stage<uint8_t>(inputs[i], start, size, block, thread);
      }
      cuda::FinishFetching();
    });
    block.Phase([&](unsigned thread) {
      for (unsigned quad = thread; quad * cuda::kQuad < size; quad += kQuads * block.threads) {
        Run(start, quad, block, thread);
      }
    });
  }

 private:
  using Lanes = float[kLanes];

  ORTBOOST_DEVICE size_t Offset(const Tensor& tensor, size_t position) const {
    size_t offset = 0;
    ORTBOOST_DEVICE_ROLLED
    for (unsigned axis = tensor.first_axis; axis < tensor.last_axis; ++axis) {
      const auto [outer, index] = axes[axis].size.Divide(position);
      offset += index * axes[axis].stride;
      position = outer;
    }
    return offset + position * axes[tensor.last_axis].stride;
  }

  template <class Bits>
  ORTBOOST_DEVICE void Stage(const Tensor& input, size_t start, unsigned size,
                             const cuda::Block& block, unsigned thread) const {
    constexpr unsigned kPerPiece = sizeof(cuda::Piece) / sizeof(Bits);
    const auto* from = static_cast<const Bits*>(input.data);
    auto* to = reinterpret_cast<Bits*>(block.shared + input.staged);
    const unsigned in_pieces = input.access == kOneByOne ? 0 : size / kPerPiece * kPerPiece;
    ORTBOOST_DEVICE_ROLLED
    for (unsigned i = thread * kPerPiece; i < in_pieces; i += block.threads * kPerPiece) {
      const Bits* first = from + Offset(input, start + i);
      auto* piece = reinterpret_cast<cuda::Piece*>(to + i);
      if (input.access == kAdjacent) {
        cuda::Fetch(piece, reinterpret_cast<const cuda::Piece*>(first));
      } else {
        const uint32_t word = *first * (UINT32_MAX / std::numeric_limits<Bits>::max());
        *piece = {{word, word, word, word}};
      }
    }
    ORTBOOST_DEVICE_ROLLED
    for (unsigned i = in_pieces + thread; i < size; i += block.threads) {
      to[i] = from[Offset(input, start + i)];
    }
  }

  // Lanes beyond the end of the tensor compute on stale shared memory, and are not written.
  ORTBOOST_DEVICE void Run(size_t start, unsigned quad, const cuda::Block& block,
                           unsigned thread) const {
    Lanes latest = {}, y = {}, z = {};
    ORTBOOST_DEVICE_ROLLED
    for (unsigned i = 0; i < instruction_count; ++i) {
      const CudaInstruction& instruction = instructions[i];
      Read(instruction.operands[2], latest, quad, block, thread, z);
      Read(instruction.operands[1], latest, quad, block, thread, y);
      Read(instruction.operands[0], latest, quad, block, thread, latest);
      Apply(instruction.opcode, latest, y, z);
      if (instruction.slot != CudaInstruction::kNone) {
        ORTBOOST_DEVICE_UNROLL
        for (unsigned k = 0; k < kQuads; ++k) {
          Slot(instruction.slot, block)[thread + k * block.threads] = Narrow<float>(latest, k);
        }
      }
      if (instruction.output == CudaInstruction::kNone) continue;
      const Tensor& output = outputs[instruction.output];
      cuda::WithFloatType(output.type, [&]<class T>(T) {
        ORTBOOST_DEVICE_UNROLL
        for (unsigned k = 0; k < kQuads; ++k) {
          Write(Narrow<T>(latest, k), output, start + (quad + k * block.threads) * cuda::kQuad);
        }
      });
    }
  }

  ORTBOOST_DEVICE cuda::Quad<float>* Slot(unsigned slot, const cuda::Block& block) const {
    return reinterpret_cast<cuda::Quad<float>*>(block.shared + slots) +
           slot * kQuads * block.threads;
  }

  ORTBOOST_DEVICE void Read(CudaOperand operand, const Lanes& latest, unsigned quad,
                            const cuda::Block& block, unsigned thread, Lanes& to) const {
    if (operand.place == CudaOperand::kNowhere) return;
    if (operand.place == CudaOperand::kLatest) {
      Fill(to, [&](unsigned lane) { return latest[lane]; });
    } else if (operand.place == CudaOperand::kConstant) {
      Fill(to, [&](unsigned) { return constants[operand.index]; });
    } else if (operand.place == CudaOperand::kSlot) {
      Widen(Slot(operand.index, block) + thread, block.threads, to);
    } else {
      const Tensor& input = inputs[operand.index];
      const auto read = [&]<class T>(T) {
        const auto* tile = reinterpret_cast<const cuda::Quad<T>*>(block.shared + input.staged);
        Widen(tile + quad, block.threads, to);
      };
      input.type == DType::kBool ? read(uint8_t{}) : cuda::WithFloatType(input.type, read);
    }
  }

  template <class T>
  ORTBOOST_DEVICE void Write(const cuda::Quad<T> quad, const Tensor& output,
                             size_t position) const {
    T* to = static_cast<T*>(output.data);
    if (output.access == kAdjacent && position + cuda::kQuad <= count) {
      *reinterpret_cast<cuda::Quad<T>*>(to + Offset(output, position)) = quad;
      return;
    }
    ORTBOOST_DEVICE_UNROLL
    for (unsigned i = 0; i < cuda::kQuad; ++i) {
      if (position + i < count) to[Offset(output, position + i)] = quad.lanes[i];
    }
  }

  template <class Lane>
  static ORTBOOST_DEVICE void Fill(Lanes& to, Lane lane) {
    ORTBOOST_DEVICE_UNROLL
    for (unsigned i = 0; i < kLanes; ++i) to[i] = lane(i);
  }

  template <class T>
  static ORTBOOST_DEVICE void Widen(const cuda::Quad<T>* from, unsigned stride, Lanes& to) {
    const cuda::Quad<T> quads[kQuads] = {from[0], from[stride]};
    Fill(to,
         [&](unsigned i) { return cuda::Widen(quads[i / cuda::kQuad].lanes[i % cuda::kQuad]); });
  }

  template <class T>
  static ORTBOOST_DEVICE cuda::Quad<T> Narrow(const Lanes& from, unsigned quad) {
    cuda::Quad<T> result;
    ORTBOOST_DEVICE_UNROLL
    for (unsigned i = 0; i < cuda::kQuad; ++i) {
      result.lanes[i] = cuda::Narrow<T>(from[quad * cuda::kQuad + i]);
    }
    return result;
  }

  template <Opcode kOpcode>
  static ORTBOOST_DEVICE void ApplyAs(Lanes& x, const Lanes& y, const Lanes& z) {
    Fill(x, [&](unsigned i) {
      if constexpr (kOpcode == Opcode::kRoundToFloat16) {
        return cuda::Widen(cuda::ToHalf(x[i]));
      } else if constexpr (kOpcode == Opcode::kRoundToBFloat16) {
        return cuda::Widen(cuda::ToBFloat(x[i]));
      } else if constexpr (kOpcode == Opcode::kPow || kOpcode == Opcode::kSin ||
                           kOpcode == Opcode::kCos) {
        return EvaluateLong(kOpcode, x[i], y[i]);
      } else {
        return Evaluate(kOpcode, x[i], y[i], z[i]);
      }
    });
  }

  // A binary search, so that the choice is made once for all lanes.
  template <int kFirst = 0, int kLast = int(Opcode::kRoundToBFloat16)>
  static ORTBOOST_DEVICE void Apply(Opcode opcode, Lanes& x, const Lanes& y, const Lanes& z) {
    if constexpr (kFirst == kLast) {
      ApplyAs<Opcode(kFirst)>(x, y, z);
    } else if (constexpr int kMiddle = (kFirst + kLast) / 2; int(opcode) <= kMiddle) {
      Apply<kFirst, kMiddle>(opcode, x, y, z);
    } else {
      Apply<kMiddle + 1, kLast>(opcode, x, y, z);
    }
  }
};

}  // namespace ortboost::elementwise
