#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace ortboost::simd {

// Uninitialised, cache-aligned memory that a thread keeps between runs: mapping it afresh would
// cost more than a small batch does. Its size follows the model, never the batch.
class Scratch {
 public:
  template <class T>
  T* Reserve(size_t count) {
    const size_t bytes = (count * sizeof(T) + kLine) / kLine * kLine;
    if (bytes > capacity_) {
      capacity_ = 0;
      memory_.reset(::operator new(bytes, std::align_val_t{kLine}));
      capacity_ = bytes;
    }
    return static_cast<T*>(memory_.get());
  }

 private:
  static constexpr size_t kLine = 64;
  struct Release {
    void operator()(void* memory) const { ::operator delete(memory, std::align_val_t{kLine}); }
  };
  std::unique_ptr<void, Release> memory_;
  size_t capacity_ = 0;
};

}  // namespace ortboost::simd
