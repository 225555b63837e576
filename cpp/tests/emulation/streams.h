// The memory and the streams of the emulated GPUs behind stub_runtime.cc.
//
// They are stricter than a card, to make a mistake fail every time. Work runs as late as CUDA
// allows, when something waits for it. Device memory can be touched only by that work, and a kernel
// can touch only the memory of its own GPU. Anything else is a segmentation fault.
#pragma once

#include <sys/mman.h>

#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "tests/emulation/grid.h"

namespace ortboost::cuda::emulation {

inline constexpr int kDeviceCount = 2;
inline constexpr int kHost = -1;  // The device of pinned memory.

class Memory {
 public:
  void* Allocate(size_t bytes, int device) {
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    std::memset(start, kGarbage, bytes);
    if (device != kHost) mprotect(start, bytes, PROT_NONE);
    allocations_[static_cast<std::byte*>(start)] = {bytes, device};
    return start;
  }

  bool Free(void* start) {
    const auto allocation = allocations_.extract(static_cast<std::byte*>(start));
    return allocation && munmap(start, allocation.mapped().bytes) == 0;
  }

  // Empty for ordinary host memory.
  std::optional<int> DeviceOf(const void* pointer) const {
    const auto* byte = static_cast<const std::byte*>(pointer);
    auto found = allocations_.upper_bound(byte);
    if (found == allocations_.begin()) return std::nullopt;
    const auto& [start, allocation] = *--found;
    return byte < start + allocation.bytes ? std::optional(allocation.device) : std::nullopt;
  }

  // Runs `work` with the memory of one GPU open to it, or else that of all.
  void Open(std::optional<int> device, const std::function<void()>& work) const {
    Protect(device, PROT_READ | PROT_WRITE);
    work();
    Protect(device, PROT_NONE);
  }

 private:
  struct Allocation {
    size_t bytes;
    int device;
  };

  void Protect(std::optional<int> device, int protection) const {
    for (const auto& [start, allocation] : allocations_) {
      if (allocation.device == kHost || (device && allocation.device != *device)) continue;
      mprotect(start, allocation.bytes, protection);
    }
  }

  std::map<std::byte*, Allocation, std::less<>> allocations_;
};

using Graph = std::vector<std::function<void()>>;

class Stream {
 public:
  explicit Stream(int its_device) : device(its_device) {}

  void Add(std::function<void()> work) {
    captured ? captured->push_back(std::move(work)) : waiting_.push_back(std::move(work));
  }

  // How many pieces of work the stream has been given so far.
  size_t end() const { return done_ + waiting_.size(); }

  void RunUntil(size_t position) {
    while (done_ < position) {
      const std::function<void()> work = std::move(waiting_.front());
      waiting_.pop_front();
      ++done_;
      work();
    }
  }

  void Finish() { RunUntil(end()); }

  const int device;
  std::optional<Graph> captured;  // Takes the work while the stream is being captured.

 private:
  std::deque<std::function<void()>> waiting_;
  size_t done_ = 0;
};

}  // namespace ortboost::cuda::emulation
