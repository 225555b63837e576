#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.h"

namespace ortboost {

struct Shape : std::vector<int64_t> {
  using std::vector<int64_t>::vector;

  // Only for the shape of a tensor that exists, whose size cannot overflow.
  size_t ElementCount() const {
    size_t count = 1;
    for (const int64_t size : *this) count *= size;
    return count;
  }

  friend std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    out << '[';
    for (size_t i = 0; i < shape.size(); ++i) out << (i ? ", " : "") << shape[i];
    return out << ']';
  }
};

// A dense row-major tensor that someone else owns.
struct TensorView {
  DType type = DType::kAny;
  Shape shape;
  const void* data = nullptr;

  template <class T>
  std::span<const T> Elements() const {
    return {static_cast<const T*>(data), shape.ElementCount()};
  }
};

// The strings of a tensor, joined. String i runs from offsets[i] to offsets[i + 1].
struct StringTensor {
  std::string characters;
  std::vector<size_t> offsets;
};

}  // namespace ortboost
