// x * softmax(x) on a GPU. A team of threads takes each row, and passes over it three times: in
// shared memory if it fits there.
#pragma once

#include <algorithm>
#include <cmath>

#include "cuda/elements.h"

namespace ortboost::elementwise {

template <class T>
struct CudaMulSoftmax {
  static constexpr unsigned kThreads = 256;
  static constexpr size_t kPartialBytes = kThreads * (sizeof(double) + sizeof(float));

  const T* x;
  T* out;
  size_t rows, width;
  unsigned team;  // A power of two.
  bool aligned;   // Every row of both tensors starts on 16 bytes.
  bool staged;    // Only if aligned.

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    auto* sums = reinterpret_cast<double*>(block.shared);
    auto* maxima = reinterpret_cast<float*>(sums + kThreads);
    auto* tile = reinterpret_cast<cuda::Piece*>(block.shared + kPartialBytes);
    const size_t top = block.index * (kThreads / team);
    const size_t height = std::min<size_t>(kThreads / team, rows - top);
    const T* from = x + top * width;
    if (staged) {
      block.Phase([&](unsigned thread) {
        for (size_t i = thread; i < height * width * sizeof(T) / sizeof *tile; i += kThreads) {
          cuda::Fetch(tile + i, reinterpret_cast<const cuda::Piece*>(from) + i);
        }
        cuda::FinishFetching();
      });
      from = reinterpret_cast<const T*>(tile);
    }
    // Calls `visit(quad, offset, count)` for this thread's part of its row.
    const auto each_quad = [&](unsigned thread, auto visit) {
      const size_t row = thread / team;
      if (row >= height) return;
      for (size_t i = thread % team * cuda::kQuad; i < width; i += team * cuda::kQuad) {
        const size_t at = row * width + i;
        const auto count = static_cast<unsigned>(std::min<size_t>(+cuda::kQuad, width - i));
        visit(cuda::LoadQuad(from + at, count, aligned), at, count);
      }
    };
    const auto leader = [&](unsigned thread) { return thread & ~(team - 1); };

    // A NaN is missed here, but it reaches the sum.
    block.Phase([&](unsigned thread) {
      float largest = -INFINITY;
      each_quad(thread, [&](const cuda::Quad<T>& quad, size_t, unsigned count) {
        ORTBOOST_DEVICE_UNROLL
        for (unsigned i = 0; i < cuda::kQuad; ++i) {
          if (i < count) largest = std::fmax(largest, cuda::Widen(quad.lanes[i]));
        }
      });
      maxima[thread] = largest;
    });
    Reduce(block, maxima, [](float a, float b) { return std::fmax(a, b); });
    block.Phase([&](unsigned thread) {
      const float largest = maxima[leader(thread)];
      double sum = 0;
      each_quad(thread, [&](const cuda::Quad<T>& quad, size_t, unsigned count) {
        float part = 0;
        ORTBOOST_DEVICE_UNROLL
        for (unsigned i = 0; i < cuda::kQuad; ++i) {
          if (i < count) part += std::exp(cuda::Widen(quad.lanes[i]) - largest);
        }
        sum += part;
      });
      sums[thread] = sum;
    });
    Reduce(block, sums, [](double a, double b) { return a + b; });
    block.Phase([&](unsigned thread) {
      const float largest = maxima[leader(thread)];
      const float scale = 1 / static_cast<float>(sums[leader(thread)]);
      each_quad(thread, [&](cuda::Quad<T> quad, size_t at, unsigned count) {
        ORTBOOST_DEVICE_UNROLL
        for (T& lane : quad.lanes) {
          const float value = cuda::Widen(lane);
          lane = cuda::Narrow<T>(value * (std::exp(value - largest) * scale));
        }
        cuda::StoreQuad(quad, out + top * width + at, count, aligned);
      });
    });
  }

 private:
  // Leaves each team's result with its first thread.
  template <class Value, class Combine>
  ORTBOOST_DEVICE void Reduce(const cuda::Block& block, Value* values, Combine combine) const {
    for (unsigned half = team / 2; half != 0; half /= 2) {
      block.Phase([&](unsigned thread) {
        if ((thread & (team - 1)) < half) {
          values[thread] = combine(values[thread], values[thread + half]);
        }
      });
    }
  }
};

}  // namespace ortboost::elementwise
