#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "core/executor.h"

namespace ortboost {

// Gives each task a thread, and starts them together.
class ThreadForEachTask final : public Executor {
 public:
  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override {
    tasks_ += count;
    std::atomic<size_t> started = 0;
    std::vector<std::thread> threads;
    threads.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      threads.emplace_back([&, i] {
        ++started;
        while (started < count) std::this_thread::yield();
        task(i);
      });
    }
    for (std::thread& thread : threads) thread.join();
  }

  size_t tasks() const { return tasks_; }

 private:
  mutable size_t tasks_ = 0;
};

}  // namespace ortboost
