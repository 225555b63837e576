// How the rows of one call are divided among threads.
#pragma once

#include <atomic>

#include "core/executor.h"
#include "trees/predict/block_predictor.h"

namespace ortboost::trees {

// Threads either take whole blocks of rows, or they all work on one block and share its trees. The
// first needs no coordination. The second suits so few rows that a sweep over half of them would
// cost nearly as much as one over all.
struct Division {
  size_t block_rows;
  bool shares_trees;
};

// The division that is expected to end soonest. A block has at most `max_block_rows` rows.
Division Divide(const BlockPredictor& predictor, size_t rows, size_t max_block_rows,
                size_t threads);

// ONNX Runtime does not tell an operator how many threads it has. So this executor passes tasks on
// to another, and notes in `threads` the most that it has seen at work together. If no other
// thread comes to help, as on a busy server, the count starts again from 1.
class CountingExecutor final : public Executor {
 public:
  CountingExecutor(const Executor& executor, std::atomic<size_t>& threads)
      : executor_(executor), threads_(threads) {}

  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override;

 private:
  const Executor& executor_;
  std::atomic<size_t>& threads_;
};

}  // namespace ortboost::trees
