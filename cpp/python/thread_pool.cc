#include "python/thread_pool.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace ortboost::python {
namespace {

// It lives on its caller's stack.
struct Job {
  const std::function<void(size_t)>& task;
  const size_t count;
  std::atomic<size_t> next = 0;

  // The pool's mutex guards these.
  size_t helpers_at_work = 0;
  std::exception_ptr failure = nullptr;
};

// Takes tasks until none is left, and returns what one threw.
std::exception_ptr Work(Job& job) {
  try {
    for (size_t i = job.next++; i < job.count; i = job.next++) job.task(i);
    return nullptr;
  } catch (...) {
    job.next = job.count;
    return std::current_exception();
  }
}

class Pool {
 public:
  // The caller works too, so a job ends even if every helper is busy with another.
  void Run(Job& job, size_t helpers) {
    std::unique_lock lock(mutex_);
    for (; threads_ < helpers; ++threads_) std::thread([this] { Help(); }).detach();
    invitations_.insert(invitations_.end(), helpers, &job);
    lock.unlock();
    for (size_t i = 0; i < helpers; ++i) invited_.notify_one();

    const std::exception_ptr failure = Work(job);

    lock.lock();
    std::erase(invitations_, &job);
    finished_.wait(lock, [&] { return job.helpers_at_work == 0; });
    if (failure || job.failure) std::rethrow_exception(failure ? failure : job.failure);
  }

 private:
  [[noreturn]] void Help() {
    for (std::unique_lock lock(mutex_);;) {
      invited_.wait(lock, [this] { return !invitations_.empty(); });
      Job& job = *invitations_.front();
      invitations_.pop_front();
      ++job.helpers_at_work;
      lock.unlock();
      const std::exception_ptr failure = Work(job);
      lock.lock();
      if (failure) job.failure = failure;
      if (--job.helpers_at_work == 0) finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable invited_, finished_;
  std::deque<Job*> invitations_;  // One for each helper that a job could use.
  size_t threads_ = 0;
};

// Never freed, because its threads never end.
Pool*& SharedPool() {
  static Pool* pool = new Pool;
  return pool;
}

}  // namespace

void PoolExecutor::ParallelFor(size_t count, const std::function<void(size_t)>& task) const {
  if (threads_ <= 1 || count <= 1) return SerialExecutor().ParallelFor(count, task);
  Job job{task, count};
  SharedPool()->Run(job, std::min(threads_, count) - 1);
}

void AbandonPool() { SharedPool() = new Pool; }

}  // namespace ortboost::python
