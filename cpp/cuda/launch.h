// Runs a kernel's body over a grid. nvcc makes a real kernel of it. Any other compiler makes a loop
// over blocks and threads, which is how the tests run the same bodies without a GPU.
//
// A body is a copyable struct with `void operator()(const Block&) const`. It describes one block as
// a series of phases with a barrier after each. Code between phases must be the same for all
// threads, and must not touch shared memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "core/error.h"

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>

#include "cuda/status.h"
#define ORTBOOST_DEVICE __device__ __forceinline__
#define ORTBOOST_DEVICE_CALL __device__ __noinline__
#define ORTBOOST_DEVICE_UNROLL _Pragma("unroll")
#define ORTBOOST_DEVICE_ROLLED _Pragma("unroll 1")
#else
#define ORTBOOST_DEVICE inline
#define ORTBOOST_DEVICE_CALL inline
#define ORTBOOST_DEVICE_UNROLL
#define ORTBOOST_DEVICE_ROLLED
#endif

namespace ortboost::cuda {

// What a block gets without asking, and the most that every card from sm_80 on can give it.
inline constexpr size_t kPlainSharedBytes = 48 << 10;
inline constexpr size_t kMaxSharedBytes = 99 << 10;
inline constexpr unsigned kMaxThreads = 512;

constexpr size_t DivideUp(size_t count, size_t part) { return (count + part - 1) / part; }

struct Grid {
  size_t blocks;
  unsigned threads;
  size_t shared_bytes = 0;
};

struct Block {
  size_t index;
  unsigned threads;
  std::byte* shared;  // Aligned to 16 bytes.
  bool backwards = false;

  // Calls `work(thread)` for each thread, and waits for all.
  template <class Work>
  ORTBOOST_DEVICE void Phase(Work work) const {
#ifdef __CUDACC__
    work(threadIdx.x);
    __syncthreads();
#else
    for (unsigned i = 0; i < threads; ++i) work(backwards ? threads - 1 - i : i);
#endif
  }
};

struct alignas(16) Piece {
  uint32_t words[4];
};

// Copies from global to shared memory without holding registers, so any number can be in flight.
// The thread calls FinishFetching before its phase ends.
ORTBOOST_DEVICE void Fetch(Piece* to, const Piece* from) {
#ifdef __CUDACC__
  __pipeline_memcpy_async(to, from, sizeof(Piece));
#else
  *to = *from;
#endif
}

ORTBOOST_DEVICE void FinishFetching() {
#ifdef __CUDACC__
  __pipeline_commit();
  __pipeline_wait_prior(0);
#endif
}

#ifdef __CUDACC__
template <class Body>
__global__ void __launch_bounds__(kMaxThreads) RunBlock(const __grid_constant__ Body body) {
  extern __shared__ Piece shared[];
  body(Block{blockIdx.x, blockDim.x, reinterpret_cast<std::byte*>(shared)});
}
#else
void Emulate(const Grid& grid, const std::function<void(const Block&)>& body);
#endif

template <class Body>
void Launch(const Grid& grid, [[maybe_unused]] void* stream, const Body& body) {
  if (grid.blocks == 0) return;
  Require(grid.blocks <= INT32_MAX && grid.threads <= kMaxThreads &&
              grid.shared_bytes <= kMaxSharedBytes,
          "the node is too large for a GPU: it needs ", grid.blocks, " blocks with ",
          grid.shared_bytes, " bytes of shared memory");
#ifdef __CUDACC__
  if (grid.shared_bytes > kPlainSharedBytes) {
    // Always the same value, since runs overlap.
    Check(cudaFuncSetAttribute(RunBlock<Body>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               kMaxSharedBytes),
          "cannot reserve shared memory");
  }
  RunBlock<<<grid.blocks, grid.threads, grid.shared_bytes, static_cast<cudaStream_t>(stream)>>>(
      body);
  Check(cudaGetLastError(), "cannot launch a CUDA kernel");
#else
  Emulate(grid, std::cref(body));
#endif
}

template <class Item>
struct EachItem {
  size_t count;
  Item item;

  ORTBOOST_DEVICE void operator()(const Block& block) const {
    block.Phase([&](unsigned thread) {
      if (const size_t i = block.index * block.threads + thread; i < count) item(i);
    });
  }
};

// For threads that share nothing: calls `item(i)` for each i below `count`.
template <class Item>
void LaunchEach(size_t count, void* stream, const Item& item, unsigned threads = kMaxThreads) {
  Launch({DivideUp(count, threads), threads}, stream, EachItem<Item>{count, item});
}

}  // namespace ortboost::cuda
