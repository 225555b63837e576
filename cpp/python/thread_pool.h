#pragma once

#include "core/executor.h"

namespace ortboost::python {

// Outside ONNX Runtime, work runs on the calling thread and on the threads of one pool, which the
// whole process shares. Those start on first use and then stay, since each keeps working memory
// that would cost more to map again than a small batch takes. Calls may overlap.
class PoolExecutor final : public Executor {
 public:
  explicit PoolExecutor(size_t threads) : threads_(threads) {}

  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override;

 private:
  size_t threads_;  // The most that one call uses, the caller included.
};

// A forked child has none of its parent's threads, and may find the pool locked. It must call this
// before it runs anything.
void AbandonPool();

}  // namespace ortboost::python
