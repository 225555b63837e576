// Runs a kernel's grid on the CPU.
#pragma once

#include <cstring>
#include <memory>

#include "cuda/launch.h"

namespace ortboost::cuda {

// What fresh memory holds, so that a comparison fails if a kernel uses it unwritten.
inline constexpr int kGarbage = 0x7B;

// Blocks run backwards, and their threads forwards and backwards in turn. A thread that relies on
// another one within a step then gets a wrong value in one of the two orders.
inline void RunGrid(const EmulatedKernel& kernel) {
  const Grid& grid = kernel.grid;
  thread_local bool backwards = false;
  const auto shared = std::make_unique<std::byte[]>(grid.shared_bytes);
  for (size_t index = grid.blocks; index-- != 0;) {
    std::memset(shared.get(), kGarbage, grid.shared_bytes);
    backwards = !backwards;
    kernel.run(kernel.body.data(), {index, grid.threads, shared.get(), backwards});
  }
}

}  // namespace ortboost::cuda
