#include "python/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "simd/spin.h"

namespace ortboost::python {
namespace {

// It lives on its caller's stack.
struct Job {
  const std::function<void(size_t)>& task;
  const size_t count;
  std::atomic<size_t> next = 0;

  // These change only under the pool's mutex.
  std::atomic<size_t> helpers_at_work = 0;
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

// Waking a thread takes about 50 us, which is much of a small call. So a thread that has to wait
// first watches for a little longer than that, and only then goes to sleep.
template <class IsReady>
void WatchBriefly(IsReady is_ready) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::microseconds(100);
  simd::SpinUntil([&] { return is_ready() || Clock::now() > end; });
}

class Pool {
 public:
  // The caller works too, so a job ends even if every helper is busy with another.
  void Run(Job& job, size_t helpers) {
    std::unique_lock lock = Lock();
    for (; threads_ < helpers; ++threads_) std::thread([this] { Help(); }).detach();
    invitations_.insert(invitations_.end(), helpers, &job);
    has_invitations_ = true;
    lock.unlock();
    for (size_t i = 0; i < helpers; ++i) invited_.notify_one();

    const std::exception_ptr failure = Work(job);

    const auto is_finished = [&] { return job.helpers_at_work == 0; };
    WatchBriefly(is_finished);
    lock = Lock();
    std::erase(invitations_, &job);
    has_invitations_ = !invitations_.empty();
    finished_.wait(lock, is_finished);
    if (failure || job.failure) std::rethrow_exception(failure ? failure : job.failure);
  }

 private:
  [[noreturn]] void Help() {
    for (;;) {
      WatchBriefly([this] { return has_invitations_.load(); });
      std::unique_lock lock = Lock();
      invited_.wait(lock, [this] { return !invitations_.empty(); });
      Job& job = *invitations_.front();
      invitations_.pop_front();
      has_invitations_ = !invitations_.empty();
      ++job.helpers_at_work;
      lock.unlock();
      const std::exception_ptr failure = Work(job);
      lock = Lock();
      if (failure) job.failure = failure;
      if (--job.helpers_at_work == 0) finished_.notify_all();
    }
  }

  // The mutex is only held for moments, but a plain lock would sleep whenever it met one.
  std::unique_lock<std::mutex> Lock() {
    std::unique_lock lock(mutex_, std::defer_lock);
    WatchBriefly([&] { return lock.try_lock(); });
    if (!lock.owns_lock()) lock.lock();
    return lock;
  }

  std::mutex mutex_;
  std::condition_variable invited_, finished_;
  std::deque<Job*> invitations_;  // One for each helper that a job could use.
  std::atomic<bool> has_invitations_ = false;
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
