#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

namespace ortboost {

// Where a kernel's blocks of work run. Kernels start no threads of their own.
class Executor {
 public:
  virtual ~Executor() = default;

  // Calls `task` with each of 0 to count - 1, in any order and on any thread, and waits for all.
  // If tasks throw, one of the exceptions is rethrown here.
  virtual void ParallelFor(size_t count, const std::function<void(size_t)>& task) const = 0;
};

// Calls `task(begin, end)` for consecutive blocks of `block` items, which together cover `count`.
template <class Task>
void ParallelBlocks(const Executor& executor, size_t count, size_t block, const Task& task) {
  if (count == 0) return;
  if (count <= block) return task(size_t{0}, count);
  executor.ParallelFor((count + block - 1) / block,
                       [&](size_t i) { task(i * block, std::min(count, (i + 1) * block)); });
}

class SerialExecutor final : public Executor {
 public:
  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override {
    for (size_t i = 0; i < count; ++i) task(i);
  }
};

}  // namespace ortboost
