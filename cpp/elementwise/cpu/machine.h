#pragma once

#include "elementwise/program.h"

namespace ortboost::elementwise {

inline constexpr size_t kVectorsPerChunk = 8;
inline constexpr size_t kMaxChunkSize = kVectorsPerChunk * 16;

// The chunk at element i lies at data + i * step. A step of 0 gives the same chunk every time.
struct Operand {
  std::byte* data;
  uint32_t step;
  bool stream;
};

// The accumulator machine for one instruction set.
struct Machine {
  size_t chunk_size;
  // Runs the program over `count` elements, at least a chunk of them. The last chunk overlaps the
  // one before it, so no output may alias an input.
  void (*execute)(const Program& program, const Operand* operands, size_t count);
};

Machine ActiveMachine();

}  // namespace ortboost::elementwise
