// How several threads work on one block of rows. A small block cannot be split by rows, because the
// kernels' work for each tree would then be done twice. So the threads split the trees.
//
// A thread takes a share of trees and finds their leaves, which is most of the work. It then waits
// until all earlier shares have been added to the totals, and adds its own. So the totals get the
// trees in order, and have the same bits on any number of threads.
//
//   thread A   find 0      add 0   find 2      add 2
//   thread B      find 1           add 1   find 3      add 3
#pragma once

#include <algorithm>
#include <atomic>

#include "core/executor.h"
#include "simd/spin.h"

namespace ortboost::trees {

// The trees from `first` up to, but not including, `last`.
struct TreeRange {
  size_t first, last;

  size_t size() const { return last - first; }
};

class TreeQueue {
 public:
  explicit TreeQueue(TreeRange trees) : trees_(trees), taken_(trees.first), added_(trees.first) {}

  // A thread must prepare the rows for itself before it can help. If it comes late, the others
  // would only wait for that.
  bool IsWorthJoining() const {
    return taken_.load(std::memory_order_relaxed) <= trees_.first + trees_.size() / 2;
  }

  // Calls `find` and then `add` for shares of `share_size` trees, until none is left. Neither may
  // throw, because other threads wait for each share.
  template <class Find, class Add>
  void Work(size_t share_size, Find find, Add add) {
    for (;;) {
      const size_t first = taken_.fetch_add(share_size, std::memory_order_relaxed);
      if (first >= trees_.last) return;
      const TreeRange share{first, std::min(first + share_size, trees_.last)};
      find(share);
      simd::SpinUntil([&] { return added_.load(std::memory_order_acquire) == first; });
      add(share);
      added_.store(share.last, std::memory_order_release);
    }
  }

 private:
  const TreeRange trees_;
  std::atomic<size_t> taken_, added_;
};

// The threads that may share a kernel's trees. It does not matter if the executor has fewer than
// `size`: the first to start then does all the work, and the others find the queue empty.
struct Team {
  const Executor& executor;
  size_t size;

  // Calls `work(queue)` on each thread that joins.
  template <class Work>
  void Share(TreeRange trees, Work work) const {
    TreeQueue queue(trees);
    if (size == 1) return work(queue);
    executor.ParallelFor(size, [&](size_t) {
      if (queue.IsWorthJoining()) work(queue);
    });
  }
};

}  // namespace ortboost::trees
