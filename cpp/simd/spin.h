#pragma once

#include <thread>

namespace ortboost::simd {

// Waits for something that another thread is about to do. Sleeping would cost more than the wait,
// which is a few microseconds. If it lasts longer, the other thread may need this core.
template <class IsDone>
void SpinUntil(IsDone is_done) {
  constexpr int kLooksBeforeYield = 1024;
  for (int looks = 0; !is_done();) {
    if (looks < kLooksBeforeYield) {
      ++looks;
    } else {
      std::this_thread::yield();
    }
  }
}

}  // namespace ortboost::simd
