// Letting go of Python's global interpreter lock.
//
// While the interpreter exits, it ends each daemon thread that asks for the GIL again. With glibc
// that unwinds the thread's stack, which aborts the process as soon as it meets a destructor or a
// handler of ours. So such a thread is made to sleep until the process ends, as Python 3.14 does.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace ortboost::python {

// Calls a function of a C API that may wait for the GIL. It throws nothing of its own.
template <class Function, class... Arguments>
auto CallOrSleepAtExit(Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

// Other threads can run Python for as long as this lives.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ~ReleasedGil() { CallOrSleepAtExit(PyEval_RestoreThread, state_); }

 private:
  PyThreadState* state_;
};

}  // namespace ortboost::python
