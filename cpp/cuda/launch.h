// Runs a kernel's body over a grid. nvcc makes a real kernel of it. Any other compiler makes a loop
// over blocks and threads, which is how the tests run the same bodies without a GPU.
//
// A body is a copyable struct with `void operator()(const Block&) const`. It describes the work of
// one block as a series of steps that all its threads take:
//
//   block.Phase([&](unsigned thread) { shared[thread] = x[thread]; });  // Ends with a barrier.
//   block.EachThread([&](unsigned thread) { out[thread] = shared[last - thread]; });
//
// Code between the steps must be the same for all threads, and must not touch shared memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/error.h"

#ifdef __CUDACC__
#include "cuda/status.h"
#define ORTBOOST_DEVICE __device__ __forceinline__
#define ORTBOOST_DEVICE_CALL __device__ __noinline__
#define ORTBOOST_DEVICE_UNROLL _Pragma("unroll")
#define ORTBOOST_DEVICE_ROLLED _Pragma("unroll 1")
#else
#include <span>
#include <typeinfo>
#include <vector>
#define ORTBOOST_DEVICE inline
#define ORTBOOST_DEVICE_CALL inline
#define ORTBOOST_DEVICE_UNROLL
#define ORTBOOST_DEVICE_ROLLED
#endif

namespace ortboost::cuda {

// What every card gives a block without being asked for more.
inline constexpr size_t kMaxSharedBytes = 48 << 10;
inline constexpr unsigned kMaxThreads = 512;
inline constexpr unsigned kWarpSize = 32;

constexpr size_t DivideUp(size_t count, size_t part) { return (count + part - 1) / part; }

struct Grid {
  size_t blocks;
  unsigned threads;
  size_t shared_bytes = 0;
};

struct Block {
  size_t index;
  unsigned threads;
  std::byte* shared;       // Aligned to 16 bytes.
  bool backwards = false;  // The order in which the emulation takes the threads.

  // Calls `work(thread)` for each thread. No barrier follows, so the next step must not touch the
  // shared memory that another thread has used in this one.
  template <class Work>
  ORTBOOST_DEVICE void EachThread(Work work) const {
#ifdef __CUDACC__
    work(threadIdx.x);
#else
    for (unsigned i = 0; i < threads; ++i) work(backwards ? threads - 1 - i : i);
#endif
  }

  // Calls `work(thread)` for each thread, and waits for all of them.
  template <class Work>
  ORTBOOST_DEVICE void Phase(Work work) const {
    EachThread(work);
#ifdef __CUDACC__
    __syncthreads();
#endif
  }
};

// A value that each thread keeps from one step to the next, in registers on a GPU. It starts as
// zeros, and a thread may index it only with its own number.
template <class T>
class PerThread {
 public:
#ifdef __CUDACC__
  ORTBOOST_DEVICE explicit PerThread(const Block&) {}
  ORTBOOST_DEVICE T& operator[](unsigned) { return value_; }
#else
  explicit PerThread(const Block& block) : values_(block.threads) {}
  T& operator[](unsigned thread) { return values_[thread]; }
#endif

  // A warp shuffle: thread t gets the value of thread t ^ distance. `distance` is below kWarpSize,
  // and the block must consist of whole warps.
  ORTBOOST_DEVICE PerThread Exchanged(unsigned distance) const {
    PerThread result = *this;
#ifdef __CUDACC__
    result.value_ = __shfl_xor_sync(UINT32_MAX, value_, distance);
#else
    for (size_t i = 0; i < values_.size(); ++i) {
      result.values_[i] = values_.at(i ^ distance % kWarpSize);
    }
#endif
    return result;
  }

 private:
#ifdef __CUDACC__
  T value_ = {};
#else
  std::vector<T> values_;
#endif
};

#ifdef __CUDACC__
// A thread may use 64 registers, or 128 if its body sets kNeedsManyRegisters. Without such a bound,
// nvcc saves registers by spilling them, and by putting loads off.
template <class Body>
inline constexpr unsigned kFewestBlocks = requires { requires Body::kNeedsManyRegisters; } ? 1 : 2;

template <class Body>
__global__ void __launch_bounds__(kMaxThreads, kFewestBlocks<Body>)
    RunBlock(const __grid_constant__ Body body) {
  extern __shared__ uint4 shared[];
  body(Block{blockIdx.x, blockDim.x, reinterpret_cast<std::byte*>(shared)});
}
#else
struct EmulatedKernel {
  Grid grid;
  std::span<const std::byte> body;
  void (*run)(const void* body, const Block& block);
  const std::type_info& type;  // Of the body. It names the same kernel in nvcc's machine code.
};

// Queues the kernel on the emulated GPU. The code in cpp/tests/emulation defines it.
void Emulate(const EmulatedKernel& kernel, void* stream);
#endif

inline void RequireLaunchable(const Grid& grid) {
  Require(grid.blocks <= INT32_MAX && grid.threads <= kMaxThreads &&
              grid.shared_bytes <= kMaxSharedBytes,
          "the node is too large for a GPU: it needs ", grid.blocks, " blocks with ",
          grid.shared_bytes, " bytes of shared memory");
}

// Queues `body` on the stream, once for each block of the grid.
template <class Body>
void Launch(const Grid& grid, void* stream, const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body>);
  if (grid.blocks == 0) return;
  RequireLaunchable(grid);
#ifdef __CUDACC__
  RunBlock<<<grid.blocks, grid.threads, grid.shared_bytes, static_cast<cudaStream_t>(stream)>>>(
      body);
  Check(cudaGetLastError(), "cannot launch a CUDA kernel");
#else
  const auto run = [](const void* copy, const Block& block) {
    (*static_cast<const Body*>(copy))(block);
  };
  Emulate({grid, {reinterpret_cast<const std::byte*>(&body), sizeof(Body)}, run, typeid(Body)},
          stream);
#endif
}

template <class Item>
struct EachItem {
  size_t count;
  Item item;

  ORTBOOST_DEVICE void operator()(const Block& block) const {
    block.EachThread([&](unsigned thread) {
      if (const size_t i = block.index * block.threads + thread; i < count) item(i);
    });
  }
};

// For threads that share nothing: calls `item(i)` for each i below `count`.
template <class Item>
void LaunchEach(size_t count, void* stream, const Item& item, unsigned threads = 256) {
  Launch({DivideUp(count, threads), threads}, stream, EachItem<Item>{count, item});
}

}  // namespace ortboost::cuda
